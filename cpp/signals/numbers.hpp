// Whether numbers only count. Each is compared with the last one that ended the same phrase: a counter moves on by
// the same step, trial after trial moves in the same direction, and data goes up and down.
//
// The fields of 12:59:58.750 count as one number: once one has moved, those behind it may wrap around, and are left
// out.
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
                        [&](int i) {
                            const int digits = digits_before(bytes + i);
                            const bool is_carried = continues_a_number(bytes + i, digits) && has_moved_;
                            const Move move = note(shingles.phrases()[i], value_before(bytes + i, digits), is_carried);
                            counts[move] += int{!is_carried};
                            has_moved_ = is_carried || move > same;
                        });
        return counts;
    }

private:
    static constexpr unsigned kBucketBits = 6;
    struct Entry {
        std::int32_t value;
        // The last change that was not 0 and no carry, cut to the range of its type.
        std::int16_t step;
        std::uint16_t phrase;
    };
    // The newer entry first. With only one, two fields of a record could keep driving each other out.
    using Bucket = std::array<Entry, 2>;

    // Eight at most.
    static int digits_before(const std::uint8_t* end) {
        return std::countl_zero(digits_in(word_at(end - 8)) ^ kHighBits) / 8;
    }

    // Whether the digits before `end` are a later field of a clock time or a decimal. A comma may also begin the next
    // value of a row, so it counts only before a clock's thousandths, in a stream that has had a space after such.
    bool continues_a_number(const std::uint8_t* end, int digits) {
        const std::uint8_t sign = end[-digits - 1];
        if (!byte::is_digit(end[-digits - 2])) {
            return false;
        }
        if (sign == ',' && digits == 3 && end[-7] == ':') {
            has_decimal_comma_ = has_decimal_comma_ || *end == ' ';
            return has_decimal_comma_;
        }
        return sign == ':' || sign == '.';
    }

    // They are converted all at once: pairs, then fours, then all eight.
    static std::int32_t value_before(const std::uint8_t* end, int digits) {
        std::uint64_t word = word_at(end - 8) & 0x0F0F0F0F0F0F0F0FULL & ~below(8 * (8 - digits));
        word = ((word * 10) + (word >> 8U)) & 0x00FF00FF00FF00FFULL;
        word = ((word * 100) + (word >> 16U)) & 0x0000FFFF0000FFFFULL;
        return static_cast<std::int32_t>((word * 10000) + (word >> 32U));
    }

    // Written without branches, which could not be predicted.
    Move note(std::uint16_t phrase, std::int32_t value, bool is_carried) {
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
        const int is_own = moved & -int{!is_carried};
        const auto kept = static_cast<std::int16_t>((step & is_own) | (last & ~is_own));
        bucket[0] = {.value = value, .step = kept, .phrase = phrase};
        return static_cast<Move>(known & (same + (moved & (2 - steady + int{step * last < 0}))));
    }

    std::array<Bucket, std::size_t{1} << kBucketBits> buckets_{};
    // Whether a field of the latest number has moved.
    bool has_moved_ = false;
    bool has_decimal_comma_ = false;
};

}  // namespace spinguard
