#include "fold.hpp"

#include <algorithm>
#include <array>
#include <iterator>

namespace spinguard {
namespace {

// The zero of each run of ten decimal digits in Unicode 14, but for ASCII and its full-width form.
constexpr std::array<Symbol, 64> kZeros{
    0x660,   0x6F0,   0x7C0,   0x966,   0x9E6,   0xA66,   0xAE6,   0xB66,   0xBE6,   0xC66,   0xCE6,   0xD66,   0xDE6,
    0xE50,   0xED0,   0xF20,   0x1040,  0x1090,  0x17E0,  0x1810,  0x1946,  0x19D0,  0x1A80,  0x1A90,  0x1B50,  0x1BB0,
    0x1C40,  0x1C50,  0xA620,  0xA8D0,  0xA900,  0xA9D0,  0xA9F0,  0xAA50,  0xABF0,  0x104A0, 0x10D30, 0x11066, 0x110F0,
    0x11136, 0x111D0, 0x112F0, 0x11450, 0x114D0, 0x11650, 0x116C0, 0x11730, 0x118E0, 0x11950, 0x11C50, 0x11D50, 0x11DA0,
    0x16A60, 0x16AC0, 0x16B50, 0x1D7CE, 0x1D7D8, 0x1D7E2, 0x1D7EC, 0x1D7F6, 0x1E140, 0x1E2F0, 0x1E950, 0x1FBF0};

Symbol lower_case(Symbol symbol) {
    const auto within = [symbol](Symbol first, Symbol last) { return first <= symbol && symbol <= last; };
    if ((within(0xC0, 0xDE) && symbol != 0xD7) || within(0x391, 0x3AB) || within(0x410, 0x42F)) {
        return symbol + 0x20;
    }
    if (within(0x400, 0x40F)) {
        return symbol + 0x50;
    }
    // In these blocks each capital is followed by its small letter.
    if (within(0x100, 0x137) || within(0x14A, 0x177) || within(0x1E00, 0x1EFF)) {
        return symbol | 1U;
    }
    return within(0x139, 0x148) || within(0x179, 0x17E) ? symbol + (symbol & 1U) : symbol;
}

}  // namespace

Symbol fold_beyond_ascii(Symbol symbol) {
    constexpr Symbol kFullWidthShift = 0xFEE0;
    if (symbol - kFullWidthShift - '!' <= Symbol{'~' - '!'}) {
        return fold_ascii(symbol - kFullWidthShift);
    }
    if (symbol >= kZeros.front() && (traits_of(symbol) & trait::wide) == 0) {
        const Symbol digit = symbol - *std::prev(std::upper_bound(kZeros.begin(), kZeros.end(), symbol));
        if (digit < 10) {
            return '0' + digit;
        }
    }
    return lower_case(symbol);
}

}  // namespace spinguard
