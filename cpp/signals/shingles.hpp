// The rolling hashes of a window's character n-grams. All digits count as one, so a counter changes none of them.
#pragma once

#include <array>
#include <cstdint>

#include "../text/window.hpp"

namespace spinguard {

constexpr int kShingle = 5;

// The hash of the kShingle bytes that end at `last`, in 16 bits, of which the high ones are the best.
inline std::uint16_t shingle_at(const std::uint8_t* last) {
    const auto sum = static_cast<std::uint16_t>((0xFD93U * last[0]) + (0x4A7DU * last[-1]) + (0xD6E9U * last[-2]) +
                                                (0x79B9U * last[-3]) + (0x9E37U * last[-4]));
    return static_cast<std::uint16_t>(static_cast<std::uint16_t>(sum ^ (sum >> 7U)) * 0x2C1BU);
}

class Shingles {
public:
    explicit Shingles(const Window& window) {
        for (int i = -Window::kContext; i < Window::kSize; ++i) {
            const std::uint8_t byte = window.bytes()[i];
            folded_[Window::kContext + i] = byte::is_digit(byte) ? '0' : byte;
        }
        for (int i = -kBefore; i < Window::kSize; ++i) {
            words_[kBefore + i] = shingle_at(&folded_[Window::kContext + i]);
        }
        for (int i = 0; i < Window::kSize; ++i) {
            const std::uint16_t* const word = words() + i;
            phrases_[i] = static_cast<std::uint16_t>(word[0] + (0x6A0BU * word[-kShingle]) +
                                                     (0xB5C3U * word[-kShingle - kShingle]));
        }
    }

    // The window's bytes, with 0 for every digit.
    [[nodiscard]] const std::uint8_t* folded() const { return folded_.data() + Window::kContext; }
    // The hashes of the 5-grams, about a word, and of the 15-grams, about a phrase, that end at each position.
    [[nodiscard]] const std::uint16_t* words() const { return words_.data() + kBefore; }
    [[nodiscard]] const std::uint16_t* phrases() const { return phrases_.data(); }

private:
    // A phrase reaches back two shingles. This is that, rounded up to a whole vector.
    static constexpr int kBefore = 16;

    std::array<std::uint8_t, Window::kContext + Window::kSize> folded_;
    std::array<std::uint16_t, kBefore + Window::kSize> words_;
    PerPosition<std::uint16_t> phrases_;
};

}  // namespace spinguard
