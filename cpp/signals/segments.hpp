// Cuts text into segments of about a sentence or a line, and tells which of them restate a recent one.
//
// A segment's character 5-grams are hashed into a set of 256 bits, and it restates another when the two sets overlap
// enough (Jaccard). O(1) a symbol, and O(variation_window) a segment.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "../config.hpp"
#include "shingles.hpp"

namespace spinguard {

class Segments {
public:
    struct Segment {
        Offset start;
        // Without a closing blank.
        Offset length;
        bool restates;
    };

    explicit Segments(const Config& config) : config_(config) {}

    // Takes the symbol at `offset`, and returns the segment that it ends, if that is one to judge.
    std::optional<Segment> push(Symbol symbol, Offset offset);
    // Ends a last segment that has no stop.
    std::optional<Segment> finish() { return length_ > 0 ? close() : std::nullopt; }

    // Whether any of the latest `variation_window` segments restates another, and at least `variation_share` do.
    [[nodiscard]] bool enough_restate() const;

private:
    using ShingleSet = std::array<std::uint64_t, 4>;

    void add(Symbol symbol, Traits traits);
    void add_to_set(std::uint16_t shingle) { set_[shingle >> 14U] |= std::uint64_t{1} << (shingle % 64U); }
    std::optional<Segment> close();
    [[nodiscard]] bool restates() const;

    const Config& config_;
    Traits previous_ = 0;

    // The segment being read. Its latest bytes lie in a word, the newest highest.
    Offset start_ = 0;
    Offset length_ = 0;
    bool has_letter_ = false;
    std::uint64_t bytes_ = 0;
    std::uint32_t short_hash_ = 0;
    ShingleSet set_{};

    // The latest segments: how many there are, and which is replaced next.
    std::size_t size_ = 0;
    std::size_t next_ = 0;
    // Bit n says whether the segment n back restated another.
    std::uint32_t restating_ = 0;
    std::array<ShingleSet, kMaxVariationWindow> sets_{};
};

}  // namespace spinguard
