// Cuts text into segments, about a sentence or a line each, and shingles them with a rolling hash of 5 characters.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "symbol.hpp"

namespace spinguard {

// The longest short segment, in characters.
constexpr Offset kShortSegment = 100;

struct Segment {
    Offset start = 0;
    Offset length = 0;
    Offset letters = 0;
    // A hash of its digits (0 without any), and the sum of its numbers. Both stay 0 in a literal segment.
    std::uint32_t digits = 0;
    std::uint32_t sum = 0;
    std::size_t shingle_count = 0;
    // One ends at each character, so the first four are shorter than 5. Digits are left out unless literal.
    std::array<std::uint16_t, kShortSegment + 28> shingle_list;

    [[nodiscard]] std::span<const std::uint16_t> shingles() const {
        return std::span(shingle_list).first(shingle_count);
    }
};

class Segmenter {
public:
    // A literal segmenter keeps digits and drops long sentences. The other kind cuts long sentences into pieces.
    explicit Segmenter(bool literal) : literal_(literal) {}

    // Reads the block from `index` on, and moves `index` along. Returns true if it stopped at the end of a segment.
    bool read(const Block& block, std::size_t& index);

    // Ends the pending segment. Returns whether there was one.
    bool finish();

    // Valid after `read` or `finish` has returned true, until the next call.
    [[nodiscard]] const Segment& segment() const { return segment_; }

private:
    bool read_special(Symbol symbol, Traits traits, Offset offset);
    void shingle(Symbol symbol);

    bool literal_;
    bool between_ = true;
    bool after_soft_stop_ = false;
    bool in_number_ = false;
    std::uint32_t number_ = 0;
    std::uint64_t hash_ = 0;
    Segment segment_{};
};

}  // namespace spinguard
