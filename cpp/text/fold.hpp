// Spellings that count as one when texts are compared: cases, widths, and the digits of all scripts.
#pragma once

#include "symbol.hpp"

namespace spinguard {

Symbol fold_beyond_ascii(Symbol symbol);

constexpr Symbol fold_ascii(Symbol symbol) { return symbol - 'A' < 26 ? symbol + ('a' - 'A') : symbol; }

// Lower case for Latin, Greek and Cyrillic, and ASCII for full-width forms and for every decimal digit.
inline Symbol fold(Symbol symbol) {
    if (symbol < 0x80) [[likely]] {
        return fold_ascii(symbol);
    }
    return fold_beyond_ascii(symbol);
}

// For a folded symbol.
constexpr bool is_digit(Symbol symbol) { return symbol - '0' < 10; }

inline bool is_blank(Symbol symbol) { return (traits_of(symbol) & trait::blank) != 0; }

}  // namespace spinguard
