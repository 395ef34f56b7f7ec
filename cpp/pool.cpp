#include "pool.hpp"

#include <atomic>
#include <bit>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

#include "support/prefetch.hpp"

namespace spinguard {
namespace {

Slot next_serial() {
    static std::atomic<Slot> serials{1};
    const Slot serial = serials.fetch_add(1, std::memory_order_relaxed);
    if (serial > std::numeric_limits<Slot>::max() >> Pool::kIndexBits) {
        throw std::overflow_error("this process has used up its 2**41 slots");
    }
    return serial;
}

}  // namespace

Pool::Pool(std::shared_ptr<const Rulebook> rulebook, std::shared_ptr<const Vocabulary> vocabulary)
    : rulebook_(std::move(rulebook)),
      vocabulary_(std::move(vocabulary)),
      arena_(std::make_unique<Arena>(Guard::detector_bytes(*rulebook_))) {}

Slot Pool::open(std::shared_ptr<const Rulebook> rulebook, std::unique_ptr<Prompt> prompt) {
    if (free_.empty()) {
        if (slots_.size() == kMaxOpen) {
            throw std::overflow_error("a pool holds at most " + std::to_string(kMaxOpen) + " open slots");
        }
        // The allocations come first, so that a failed one leaves the lists in step.
        const std::size_t room = std::bit_ceil(slots_.size() + 1);
        free_.reserve(room);
        slots_.reserve(room);
        may_refuse_ids_.resize(room);
        guards_.emplace_back();
        free_.push_back(static_cast<std::uint32_t>(slots_.size()));
        slots_.push_back(kClosed);
    }
    const std::uint32_t index = free_.back();
    const Slot slot = (next_serial() << kIndexBits) | index;
    Guard& guard = guards_[index].guard.emplace(rulebook ? std::move(rulebook) : rulebook_, vocabulary_, arena_.get(),
                                                index % Periodic::kPhases);
    guard.reserve();
    guard.set_prompt(std::move(prompt));
    free_.pop_back();
    may_refuse_ids_[index] = 0;
    return slots_[index] = slot;
}

void Pool::close(Slot slot) {
    const std::uint32_t index = index_of(slot);
    guards_[index].guard.reset();
    slots_[index] = kClosed;
    free_.push_back(index);
}

const Guard& Pool::finish(Slot slot) {
    const std::uint32_t index = index_of(slot);
    may_refuse_ids_[index] = 1;
    at(index).finish();
    return at(index);
}

void Pool::refuse(Slot slot) {
    throw std::invalid_argument("slot " + std::to_string(slot) + " is not open in this pool");
}

void Pool::check_for_text(std::span<const Slot> slots) {
    batch_.resize(slots.size());
    for (std::size_t i = 0; i < slots.size(); ++i) {
        const std::uint32_t index = batch_[i].index = index_of(slots[i]);
        at(index).check(Alphabet::text);
        may_refuse_ids_[index] = 1;
    }
}

// Appending is cheap and touches little memory. The detectors that fall due run afterwards, one behind the other, so
// that the memory of the next ones can be on its way.
std::vector<Slot> Pool::feed_checked_tokens() {
    std::vector<Slot> fired;
    due_.clear();
    due_.reserve(batch_.size());
    constexpr std::size_t kAhead = 16;
    for (std::size_t i = 0; i < batch_.size(); ++i) {
        if (i + (2 * kAhead) < batch_.size()) {
            prefetch(&guards_[batch_[i + (2 * kAhead)].index]);
        }
        if (i + kAhead < batch_.size()) {
            at(batch_[i + kAhead].index).prefetch_token(batch_[i + kAhead].id);
        }
        const Entry entry = batch_[i];
        run(entry.index, fired, [&](Guard& guard) {
            guard.catch_up();  // A slot may be in the batch twice.
            if (guard.push_token(entry.id)) {
                due_.push_back(entry.index);
            }
        });
    }
    for (std::size_t i = 0; i < due_.size(); ++i) {
        if (i + 2 < due_.size()) {
            at(due_[i + 2]).prefetch_state();
        }
        Lookahead next;
        if (i + 1 < due_.size()) {
            at(due_[i + 1]).prefetch_tables(next);
        }
        run(due_[i], fired, [&](Guard& guard) { guard.flush(next); });
    }
    return fired;
}

std::size_t Pool::bytes() const {
    std::size_t bytes = sizeof(Pool);
    for_each_guard([&](const Guard& guard) { bytes += guard.bytes(); });
    return bytes;
}

}  // namespace spinguard
