#include "window.hpp"

#include "../support/simd.hpp"

namespace spinguard {
namespace {

constexpr Symbol kAscii = 0x80;

// A number below `count`.
constexpr Symbol hash_below(Symbol symbol, Symbol count) { return (((symbol * 0x9E3779B1U) >> 16U) * count) >> 16U; }

Symbol byte_of(Symbol symbol) noexcept {
    if (symbol < kAscii) {
        return symbol;
    }
    const Traits traits = traits_of(symbol);
    if ((traits & trait::wide) != 0) {
        return byte::kFirstWide + hash_below(symbol, byte::kFirstSign - byte::kFirstWide);
    }
    if ((traits & trait::letter) != 0) {
        const bool latin = symbol < 0x370 || (symbol >= 0x1E00 && symbol < 0x1F00);
        return latin ? 'a' + (symbol % 26) : byte::kFirstLetter + (symbol % (byte::kFirstWide - byte::kFirstLetter));
    }
    if ((traits & trait::digit) != 0) {
        return '0' + digit_value(symbol);
    }
    if ((traits & trait::blank) != 0) {
        return (traits & trait::stop) != 0 ? '\n' : ' ';
    }
    if ((traits & trait::stop) != 0) {
        return byte::kFullStop;
    }
    if ((traits & trait::separator) != 0) {
        return ',';
    }
    return byte::kFirstSign + hash_below(symbol, 0x100 - byte::kFirstSign);
}

// Built on first use, so that ASCII text never pays for it.
const auto& basic_plane() {
    static const auto kBytes = [] {
        std::array<std::uint8_t, 0x10000> bytes{};
        for (Symbol symbol = 0; symbol < bytes.size(); ++symbol) {
            bytes[symbol] = static_cast<std::uint8_t>(byte_of(symbol));
        }
        return bytes;
    }();
    return kBytes;
}

// Returns whether all the symbols are ASCII. If not, the bytes are of no use.
bool narrow(std::span<const Symbol> symbols, std::uint8_t* __restrict bytes) {
    Symbol bits = 0;
    for (const Symbol symbol : symbols) {
        bits |= symbol;
        *bytes++ = static_cast<std::uint8_t>(symbol);
    }
    return bits < kAscii;
}

void hash_ids(std::span<const Symbol> ids, std::uint8_t* __restrict bytes) {
    for (const Symbol id : ids) {
        *bytes++ = static_cast<std::uint8_t>(byte::kFirstLetter + hash_below(id, 0x100 - byte::kFirstLetter));
    }
}

}  // namespace

void Window::append(std::span<const Symbol> symbols, Alphabet alphabet) {
    std::uint8_t* bytes = bytes_.data() + kContext + fill_;
    fill_ += symbols.size();
    if (alphabet == Alphabet::token_ids) {
        simd::run([&] { hash_ids(symbols, bytes); });
    } else if (!simd::run([&] { return narrow(symbols, bytes); })) {
        const auto& table = basic_plane();
        for (const Symbol symbol : symbols) {
            *bytes++ = symbol < table.size() ? table[symbol] : static_cast<std::uint8_t>(byte_of(symbol));
        }
    }
}

}  // namespace spinguard
