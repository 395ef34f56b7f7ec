// Many guards behind handles, fed one batch at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "guard.hpp"
#include "support/arena.hpp"
#include "text/token_id.hpp"

namespace spinguard {

// A serial number that is unique in the process, and below it the stream's index. So a slot that was closed, or
// belongs to another pool, never reaches a stream.
using Slot = std::int64_t;

class Pool {
public:
    static constexpr unsigned kIndexBits = 22;
    static constexpr std::size_t kMaxOpen = std::size_t{1} << kIndexBits;

    Pool(std::shared_ptr<const Rulebook> rulebook, std::shared_ptr<const Vocabulary> vocabulary);

    // A null rulebook means the pool's own.
    Slot open(std::shared_ptr<const Rulebook> rulebook = nullptr, std::unique_ptr<Prompt> prompt = nullptr);
    // These throw std::invalid_argument unless the slot is open.
    void close(Slot slot);
    const Guard& guard(Slot slot) { return at(index_of(slot)); }
    const Guard& finish(Slot slot);

    // Each feed checks the whole batch before it changes a stream, and returns the slots that fired in this call.
    // The ids are as many as the slots.
    template <class Id>
    std::vector<Slot> feed_tokens(std::span<const Slot> slots, std::span<const Id> ids);
    // Calls feed(guard, i) to pass the text for slots[i].
    template <class Feed>
    std::vector<Slot> feed_text(std::span<const Slot> slots, const Feed& feed);

    template <class Visit>
    void for_each_guard(const Visit& visit) const {
        for (const auto& [guard] : guards_) {
            if (guard) {
                visit(*guard);
            }
        }
    }

    [[nodiscard]] std::size_t size() const { return slots_.size() - free_.size(); }
    [[nodiscard]] std::size_t bytes() const;

private:
    static constexpr Slot kClosed = -1;

    // Aligned, so that what every token reads of a guard is one cache line.
    struct alignas(kCacheLine) Cell {
        std::optional<Guard> guard;
    };

    // A batch is copied as it is checked, so a caller's thread that writes to its arrays can do no harm.
    struct Entry {
        std::uint32_t index;
        Symbol id;
    };

    [[noreturn]] static void refuse(Slot slot);
    [[nodiscard]] std::uint32_t index_of(Slot slot) const {
        const auto index = static_cast<std::uint32_t>(static_cast<std::uint64_t>(slot) % kMaxOpen);
        if (slot < 0 || index >= slots_.size() || slots_[index] != slot) {
            refuse(slot);
        }
        return index;
    }
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only index_of hands out an index, and only of an open slot.
    Guard& at(std::uint32_t index) { return *guards_[index].guard; }
    void check_for_text(std::span<const Slot> slots);
    std::vector<Slot> feed_checked_tokens();
    // Runs `step` on a stream that has not fired, and notes the slot if it fires.
    template <class Step>
    void run(std::uint32_t index, std::vector<Slot>& fired, const Step& step) {
        Guard& guard = at(index);
        if (!guard.fired()) {
            step(guard);
            if (guard.fired()) {
                fired.push_back(slots_[index]);
            }
        }
    }

    std::shared_ptr<const Rulebook> rulebook_;
    std::shared_ptr<const Vocabulary> vocabulary_;
    // On the heap, because the guards point to it, and declared before them, because it must outlive them.
    std::unique_ptr<Arena> arena_;
    std::vector<Slot> slots_;
    std::vector<Cell> guards_;
    // Set for a stream that was finished or given text. It spares the check of a batch a visit to every other guard.
    std::vector<std::uint8_t> may_refuse_ids_;
    std::vector<std::uint32_t> free_;
    std::vector<Entry> batch_;
    std::vector<std::uint32_t> due_;
};

template <class Id>
std::vector<Slot> Pool::feed_tokens(std::span<const Slot> slots, std::span<const Id> ids) {
    batch_.resize(slots.size());
    for (std::size_t i = 0; i < slots.size(); ++i) {
        const std::uint32_t index = index_of(slots[i]);
        if (may_refuse_ids_[index] != 0) [[unlikely]] {
            at(index).check(at(index).token_alphabet());
        }
        batch_[i] = {.index = index, .id = checked_token_id(ids[i])};
    }
    return feed_checked_tokens();
}

template <class Feed>
std::vector<Slot> Pool::feed_text(std::span<const Slot> slots, const Feed& feed) {
    check_for_text(slots);
    std::vector<Slot> fired;
    for (std::size_t i = 0; i < batch_.size(); ++i) {
        run(batch_[i].index, fired, [&](Guard& guard) {
            guard.catch_up();
            feed(guard, i);
        });
    }
    return fired;
}

}  // namespace spinguard
