// How often the output has each of its hashes, and how often the prompt has them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "../text/grams.hpp"

namespace spinguard {

class Tally {
public:
    struct Count {
        std::uint64_t hash;
        Offset in_output;
        Offset in_prompt;
    };

    // The table is sparse, so that most of the prompt's hashes meet a free slot at once.
    explicit Tally(std::size_t most_hashes) : slots_(std::bit_ceil((4 * most_hashes) + 1)) {}

    // 32 well-mixed bits.
    static std::size_t spread(std::uint64_t hash) { return ((hash ^ (hash >> 32U)) * kOddMultiplier) >> 32U; }

    // Returns the index of the hash among `counts()`.
    std::size_t add_to_output(std::uint64_t hash) {
        std::uint32_t& slot = slots_[slot_of(hash)];
        if (slot == 0) {
            counts_.push_back({hash, 0, 0});
            slot = static_cast<std::uint32_t>(counts_.size());
        }
        ++counts_[slot - 1].in_output;
        return slot - 1;
    }

    // Returns whether the output has the hash. No other is counted.
    bool add_to_prompt(std::uint64_t hash) {
        const std::uint32_t slot = slots_[slot_of(hash)];
        if (slot != 0) {
            ++counts_[slot - 1].in_prompt;
        }
        return slot != 0;
    }

    [[nodiscard]] Offset in_output(std::uint64_t hash) const {
        const std::uint32_t slot = slots_[slot_of(hash)];
        return slot == 0 ? 0 : counts_[slot - 1].in_output;
    }

    [[nodiscard]] std::span<Count> counts() { return counts_; }
    [[nodiscard]] std::span<const Count> counts() const { return counts_; }

private:
    // Where the hash is, or would be put.
    [[nodiscard]] std::size_t slot_of(std::uint64_t hash) const {
        const std::size_t mask = slots_.size() - 1;
        std::size_t slot = spread(hash) & mask;
        while (slots_[slot] != 0 && counts_[slots_[slot] - 1].hash != hash) {
            slot = (slot + 1) & mask;
        }
        return slot;
    }

    // An index into `counts_` plus one, or 0 if the slot is free.
    std::vector<std::uint32_t> slots_;
    std::vector<Count> counts_;
};

}  // namespace spinguard
