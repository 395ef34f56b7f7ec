// Cuts text into segments of about a sentence or a line.
#pragma once

#include <algorithm>
#include <bit>

#include "block.hpp"

namespace spinguard {

// The longest short segment, in characters.
constexpr Offset kShortSegment = 100;

class Segmenter {
public:
    // The part of a segment that lies in one block.
    struct Piece {
        int first;
        int end;
        // Whether the segment ends with it.
        bool last;
    };

    // With `split_long`, a long sentence is cut at the first break between words past kShortSegment.
    explicit Segmenter(bool split_long) : split_long_(split_long) {}

    // Returns the piece that starts at or after `at`, and moves `at` past it and its closing blank.
    Piece next(const Block& block, int& at) {
        if (length_ == 0) {
            at = std::min(block.size, first_of(~block.blank & ~below(at)));
            start_ = block.offset + at;
        }
        const int first = at;
        const Mask ahead = between(first, block.size);
        // A stop needs a letter before it, so "12." and a rule of dashes belong to the sentence that follows.
        Mask ends = block.sentence_end & (letters_ > 0 ? ahead : ~below(first_of(block.letter & ahead)));
        if (split_long_) {
            const Offset start = first - length_;
            ends |= ahead & ((~(block.letter | block.digit) & ~below_any(start + kShortSegment)) |
                             ~below_any(start + kLongest - 1));
        }
        const bool last = ends != 0;
        at = last ? first_of(ends) + 1 : block.size;
        const int end = at - int{(ends & -ends & block.blank) != 0};
        length_ += end - first;
        letters_ += std::popcount(block.letter & between(first, end));
        return {.first = first, .end = end, .last = last};
    }

    void clear() { length_ = letters_ = 0; }

    [[nodiscard]] Offset start() const { return start_; }
    [[nodiscard]] Offset length() const { return length_; }
    [[nodiscard]] Offset letters() const { return letters_; }

private:
    // Where a segment is cut even in the middle of a word.
    static constexpr Offset kLongest = 128;

    Offset start_ = 0;
    Offset length_ = 0;
    Offset letters_ = 0;
    bool split_long_;
};

}  // namespace spinguard
