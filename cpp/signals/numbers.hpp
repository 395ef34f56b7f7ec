// Whether numbers only count. Each is compared with the last one that ended the same phrase: a counter moves on by
// the same step, trial after trial moves in the same direction, and data goes up and down.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "../support/bits.hpp"
#include "../text/window.hpp"
#include "shingles.hpp"

namespace spinguard {

class Numbers {
public:
    // How a number compares with its predecessor, if it has one.
    enum Move : std::uint8_t { first, same, same_step, same_direction, turned, kMoves };
    using Counts = std::array<int, kMoves>;

    // A number belongs to the window that holds the symbol after it.
    Counts read(const Window& window, const Shingles& shingles) {
        const std::uint8_t* const bytes = window.bytes();
        Counts counts{};
        visit_positions([&](int i) { return int{byte::is_digit(bytes[i - 1])} & int{!byte::is_digit(bytes[i])}; },
                        [&](int i) { ++counts[note(shingles.phrases()[i], value_before(bytes + i))]; });
        return counts;
    }

private:
    static constexpr unsigned kBucketBits = 6;
    struct Entry {
        std::int32_t value;
        // The last change that was not 0, cut to the range of its type.
        std::int16_t step;
        std::uint16_t phrase;
    };
    // The newer entry first. With only one, two fields of a record could keep driving each other out.
    using Bucket = std::array<Entry, 2>;

    // The last eight digits at most, converted all at once: pairs, then fours, then all eight.
    static std::int32_t value_before(const std::uint8_t* end) {
        std::uint64_t word = word_at(end - 8);
        const std::uint64_t others = digits_in(word) ^ kHighBits;
        word &= 0x0F0F0F0F0F0F0F0FULL & ~below(static_cast<int>(std::bit_width(others)));
        word = ((word * 10) + (word >> 8U)) & 0x00FF00FF00FF00FFULL;
        word = ((word * 100) + (word >> 16U)) & 0x0000FFFF0000FFFFULL;
        return static_cast<std::int32_t>((word * 10000) + (word >> 32U));
    }

    // Written without branches, which could not be predicted.
    Move note(std::uint16_t phrase, std::int32_t value) {
        constexpr int kLongest = std::numeric_limits<std::int16_t>::max();
        Bucket& bucket = buckets_[phrase >> (16 - kBucketBits)];
        // The older entry is overwritten, unless the newer one has this phrase.
        const std::size_t slot = bucket[0].phrase == phrase ? 0 : 1;
        const Entry entry = std::exchange(bucket[slot], bucket[0]);
        const int known = -int{entry.phrase == phrase};
        const int last = entry.step & known;
        const int step = std::clamp(value - entry.value, -kLongest, kLongest) & known;
        const int moved = -int{step != 0};
        const int steady = int{step == last} & int{step * step != kLongest * kLongest};
        bucket[0] = {.value = value, .step = static_cast<std::int16_t>(step | (last & ~moved)), .phrase = phrase};
        return static_cast<Move>(known & (same + (moved & (2 - steady + int{step * last < 0}))));
    }

    std::array<Bucket, std::size_t{1} << kBucketBits> buckets_{};
};

}  // namespace spinguard
