// Up to 64 symbols, laid out for the fuzzy signals: a byte for each to hash, and a mask for each trait. The signals
// then work with vector loops and bit counts, and take a branch per sentence or sample instead of per symbol.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "../support/bits.hpp"
#include "symbol.hpp"

namespace spinguard {

constexpr std::size_t kBlock = kMaskBits;

struct Block {
    static constexpr std::size_t kContext = 16;
    static constexpr int kShingle = 5;
    using Bytes = std::array<std::uint8_t, kContext + kBlock>;
    using Shingles = std::array<std::uint16_t, kBlock>;

    // Just past the byte of a position, which may be -1. kContext bytes before that can be read.
    [[nodiscard]] const std::uint8_t* bytes_through(int position) const {
        return bytes.data() + kContext + position + 1;
    }

    static bool is_digit(std::uint8_t byte) { return static_cast<std::uint8_t>(byte - '0') < 10; }

    // The hash of the kShingle bytes of `text` that end at each position; of three where the symbol has a `dense`
    // trait.
    void shingle(const Bytes& text, Traits dense, Shingles& __restrict shingles) const {
        for (std::size_t i = 0; i < kBlock; ++i) {
            const auto term = [&](std::size_t back, unsigned factor) { return factor * text[kContext + i - back]; };
            const auto newer = static_cast<std::uint16_t>(term(0, 0xFD93) + term(1, 0x4A7D) + term(2, 0xD6E9));
            const auto older = static_cast<std::uint16_t>(term(3, 0x79B9) + term(4, 0x9E37));
            const auto hash = static_cast<std::uint16_t>(newer + ((traits[i] & dense) == 0 ? older : 0));
            shingles[i] = static_cast<std::uint16_t>(static_cast<std::uint16_t>(hash ^ (hash >> 7U)) * 0x2C1BU);
        }
    }

    // The fingerprints of the symbols before the block, and of its own. A digit of any script is its ASCII byte.
    Bytes bytes;
    const Symbol* symbols;
    std::array<Traits, kBlock> traits;
    Offset offset;
    int size;
    Mask letter;
    Mask wide;
    Mask digit;
    Mask blank;
    // Blanks that follow a blank.
    Mask padding;
    // Stops, and blanks that follow a soft stop.
    Mask sentence_end;
    // The digits of a line's first number if that may be a list marker ("12.", "Step 12:"), and the sign after it if
    // so.
    Mask leading_number;
    Mask marker_end;
};

// The positions whose byte is 1. Every byte is 0 or 1.
inline Mask mask_of(const std::array<std::uint8_t, kBlock>& flags) {
    Mask mask = 0;
    for (unsigned i = 0; i < kBlock; i += 8) {
        mask |= (word_at(&flags[i]) * 0x0102040810204080ULL) >> 56U << i;
    }
    return mask;
}

// Makes the blocks of one stream.
class BlockReader {
public:
    // Takes 1 to kBlock symbols, but reads kBlock.
    void read(std::span<const Symbol> symbols, Offset offset, Alphabet alphabet, Block& block);

private:
    enum class Line : std::uint8_t { before_number, in_number, after_number };

    void fill(std::span<const Symbol> symbols, Alphabet alphabet, Block& block);
    void find_markers(Mask line_break, Block& block);

    std::array<std::uint8_t, Block::kContext> context_{};
    Traits last_ = 0;
    Line line_ = Line::before_number;
    // The letters of the line so far, while they are few enough to matter.
    int letters_ = 0;
};

}  // namespace spinguard
