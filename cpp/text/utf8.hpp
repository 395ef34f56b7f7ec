// UTF-8 cut anywhere. Like Python's errors="replace", it gives one U+FFFD for each maximal ill-formed subpart.
#pragma once

#include <cstdint>

#include "symbol.hpp"

namespace spinguard {

class Utf8Decoder {
public:
    [[nodiscard]] bool idle() const { return missing_ == 0; }

    // Writes the zero, one or two symbols that the byte completes, and returns the new end of the output.
    Symbol* push(std::uint8_t byte, Symbol* out) {
        if (!idle()) {
            if (byte >= least_ && byte <= most_) [[likely]] {
                value_ = (value_ << 6U) | (byte & 0x3FU);
                least_ = 0x80;
                most_ = 0xBF;
                *out = value_;
                return --missing_ == 0 ? out + 1 : out;
            }
            out = interrupt(out);
        }
        if (byte < 0xC2 || byte > 0xF4) {
            *out = byte < 0x80 ? byte : kReplacement;
            return out + 1;
        }
        begin(byte);
        return out;
    }

    // Gives up on an incomplete character.
    Symbol* interrupt(Symbol* out) {
        if (!idle()) {
            missing_ = 0;
            *out++ = kReplacement;
        }
        return out;
    }

private:
    // The range of the second byte rules out overlong forms, surrogates and what lies past U+10FFFF.
    void begin(std::uint8_t lead) {
        missing_ = static_cast<std::uint8_t>(1 + int{lead >= 0xE0} + int{lead >= 0xF0});
        value_ = lead & (0x3FU >> missing_);
        least_ = static_cast<std::uint8_t>(0x80 + (lead == 0xE0 ? 0x20 : 0) + (lead == 0xF0 ? 0x10 : 0));
        most_ = static_cast<std::uint8_t>(0xBF - (lead == 0xED ? 0x20 : 0) - (lead == 0xF4 ? 0x30 : 0));
    }

    Symbol value_ = 0;
    std::uint8_t missing_ = 0;
    std::uint8_t least_ = 0;
    std::uint8_t most_ = 0;
};

}  // namespace spinguard
