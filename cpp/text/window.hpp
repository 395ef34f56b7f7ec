// A fixed stretch of the stream, with one byte for each symbol, so that vector loops can hash and classify it.
// Windows begin at multiples of their size, so what is measured on them does not depend on how the input is cut.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "../support/bits.hpp"
#include "symbol.hpp"

namespace spinguard {

// ASCII stands for itself, and also for the digits, blanks, commas and accented Latin letters of other scripts.
// Any other symbol is hashed into the range of its class. A raw token id is hashed to kFirstLetter or above.
namespace byte {
constexpr std::uint8_t kFullStop = 0x7F;  // One that needs no blank after it.
constexpr std::uint8_t kFirstLetter = 0x80;
constexpr std::uint8_t kFirstWide = 0xC0;
constexpr std::uint8_t kFirstSign = 0xF0;

constexpr bool within(std::uint8_t byte, unsigned first, unsigned last) {
    return static_cast<std::uint8_t>(byte - first) <= last - first;
}
constexpr bool is_digit(std::uint8_t byte) { return within(byte, '0', '9'); }
}  // namespace byte

class Window {
public:
    // In symbols. The judge's tables are fetched and its model is run once a window, so a smaller one costs speed.
    static constexpr int kSize = 256;
    // How many bytes of the previous window can be read, at negative indices. At first they are 0.
    static constexpr int kContext = 64;

    [[nodiscard]] std::size_t room() const { return kSize - fill_; }
    [[nodiscard]] const std::uint8_t* bytes() const { return bytes_.data() + kContext; }

    // Takes at most room() symbols.
    void append(std::span<const Symbol> symbols, Alphabet alphabet);
    // Begins the next window.
    void advance() {
        std::copy(bytes_.end() - kContext, bytes_.end(), bytes_.begin());
        fill_ = 0;
    }

private:
    std::size_t fill_ = 0;
    std::array<std::uint8_t, kContext + kSize> bytes_{};
};

// A value for each position of a window.
template <class T>
using PerPosition = std::array<T, Window::kSize>;

// At how many positions of a window `test` holds. The sums are bytes, which is what vectors add fastest.
template <class Test>
int count_positions(const Test& test) {
    constexpr int kHalf = Window::kSize / 2;
    int count = 0;
    for (const int first : {0, kHalf}) {
        std::uint8_t sum = 0;
#pragma GCC unroll 1  // Unrolled, the dozens of these loops would fill a CPU's cache of decoded instructions.
        for (int i = first; i < first + kHalf; ++i) {
            sum += static_cast<std::uint8_t>(test(i));
        }
        count += sum;
    }
    return count;
}

// Calls `visit` with each position at which `test` holds, in rising order. Only `visit` runs outside a vector loop.
template <class Test, class Visit>
void visit_positions(const Test& test, const Visit& visit) {
    PerPosition<std::uint8_t> flags;  // Filled right here.
    for (int i = 0; i < Window::kSize; ++i) {
        flags[i] = static_cast<std::uint8_t>(test(i));
    }
    for (int first = 0; first < Window::kSize; first += kMaskBits) {
        for (Mask rest = mask_of(&flags[first]); rest != 0; rest &= rest - 1) {
            visit(first + first_of(rest));
        }
    }
}

}  // namespace spinguard
