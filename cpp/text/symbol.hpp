// What the signals see: symbols, and the few traits of a symbol that decide how much it weighs as evidence.
#pragma once

#include <array>
#include <cstdint>

namespace spinguard {

// A code point, an id without a piece (kFirstOpaque + id), or a raw token id.
using Symbol = std::uint32_t;
// A count of symbols, or an offset from the start of the message.
using Offset = std::int64_t;

constexpr Symbol kFirstOpaque = 0x110000;
constexpr Symbol kReplacement = 0xFFFD;
constexpr Symbol kMaxTokenId = 0x7FFFFFFF;

enum class Alphabet : std::uint8_t { text, token_ids };

using Traits = std::uint8_t;
namespace trait {
constexpr Traits letter = 1U << 0U;
// A Chinese, Japanese or Korean letter. It says about as much as two others, and takes two columns.
constexpr Traits wide = 1U << 1U;
constexpr Traits digit = 1U << 2U;
// Whitespace, as Python's str.isspace has it.
constexpr Traits blank = 1U << 3U;
// Ends a sentence: a line break, or a full stop that needs no space after it.
constexpr Traits stop = 1U << 4U;
// Ends a sentence if a blank follows.
constexpr Traits soft_stop = 1U << 5U;
// Makes a formula of the digits around it.
constexpr Traits arithmetic = 1U << 6U;
// Stands between the fields of a record, or around them.
constexpr Traits separator = 1U << 7U;
// A raw token id stands for a few characters of unknown kind.
constexpr Traits token = letter | wide;
}  // namespace trait

constexpr Symbol kTraitTableSize = 0x20000;
extern const std::array<Traits, kTraitTableSize> kTraitTable;

inline Traits traits_of(Symbol symbol) {
    if (symbol < kTraitTableSize) [[likely]] {
        return kTraitTable[symbol];
    }
    constexpr Symbol kEndOfIdeographs = 0x40000;
    return symbol < kEndOfIdeographs ? trait::letter | trait::wide : 0;
}

// For a symbol with trait::digit. Zero's code point ends in 6 in Devanagari and Bengali, and in 0 in the other scripts.
constexpr Symbol digit_value(Symbol digit) { return (digit - (digit >> 8U == 0x09 ? 6 : 0)) & 0xFU; }

inline unsigned columns_of(Traits traits) { return (traits & trait::wide) != 0 ? 2 : 1; }

// One byte that stands for a symbol where a rare confusion does no harm. For Latin-1 it is the code point.
constexpr std::uint8_t fingerprint(Symbol symbol) {
    const Symbol folded = symbol ^ (symbol >> 16U);
    return static_cast<std::uint8_t>(folded ^ (folded >> 8U));
}

// A stretch of the stream, `end` exclusive.
struct Extent {
    Offset start;
    Offset end;
};

}  // namespace spinguard
