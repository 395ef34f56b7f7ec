// Sets of positions in a block, one bit each, and words of bytes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace spinguard {

using Mask = std::uint64_t;
constexpr int kMaskBits = 64;

inline constexpr auto kBelow = [] {
    std::array<Mask, kMaskBits + 1> masks{};
    for (std::size_t end = 1; end < masks.size(); ++end) {
        masks[end] = (masks[end - 1] << 1U) | 1U;
    }
    return masks;
}();

// The positions below `end`, which is from 0 to kMaskBits.
constexpr Mask below(int end) { return kBelow[static_cast<std::size_t>(end)]; }
// The same for any number.
constexpr Mask below_any(std::int64_t end) {
    return below(static_cast<int>(std::clamp<std::int64_t>(end, 0, kMaskBits)));
}
constexpr Mask between(int first, int end) { return below(end) & ~below(first); }
constexpr bool has(Mask mask, int position) { return ((mask >> static_cast<unsigned>(position)) & 1U) != 0; }
// kMaskBits if there is none.
constexpr int first_of(Mask mask) { return std::countr_zero(mask); }
// The positions that come right after one in `mask`. `carry` stands for position -1.
constexpr Mask following(Mask mask, bool carry) { return (mask << 1U) | Mask{carry}; }

static_assert(std::endian::native == std::endian::little);
inline std::uint64_t word_at(const std::uint8_t* bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
}

// Every bit of the result depends on every bit of the value.
constexpr std::uint64_t mix(std::uint64_t value) {
    value *= 0x9E3779B97F4A7C15ULL;
    return (value ^ (value >> 32U)) * 0xD6E8FEB86659FD93ULL;
}

}  // namespace spinguard
