// Sets of positions in a window, one bit each, and words of bytes.
#pragma once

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
// kMaskBits if there is none.
constexpr int first_of(Mask mask) { return std::countr_zero(mask); }

static_assert(std::endian::native == std::endian::little);
inline std::uint64_t word_at(const std::uint8_t* bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
}

// The positions, of kMaskBits, whose byte is 1. Every byte is 0 or 1.
inline Mask mask_of(const std::uint8_t* flags) {
    Mask mask = 0;
    for (unsigned i = 0; i < kMaskBits; i += 8) {
        mask |= (word_at(flags + i) * 0x0102040810204080ULL) >> 56U << i;
    }
    return mask;
}

constexpr std::uint64_t kHighBits = 0x8080808080808080ULL;

// The high bit of each byte that is an ASCII digit.
constexpr std::uint64_t digits_in(std::uint64_t word) {
    const std::uint64_t values = word ^ 0x3030303030303030ULL;
    return ~(((values & ~kHighBits) + 0x7676767676767676ULL) | values) & kHighBits;
}

// Every bit of the result depends on every bit of the value.
constexpr std::uint64_t mix(std::uint64_t value) {
    value *= 0x9E3779B97F4A7C15ULL;
    return (value ^ (value >> 32U)) * 0xD6E8FEB86659FD93ULL;
}

}  // namespace spinguard
