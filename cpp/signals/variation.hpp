// Variation: short segments that restate one another.
//
// A segment's character 5-grams are hashed into a set of 256 bits, and it restates a recent segment when the two sets
// overlap enough (Jaccard). A list of similar but different things does that too, so text among restatements is
// evidence only if it brings no new word and no new data. O(1) a symbol, and O(variation_window) a segment.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "../rules.hpp"
#include "../text/block.hpp"
#include "../text/segmenter.hpp"
#include "novelty.hpp"

namespace spinguard {

class Variation {
public:
    explicit Variation(const Rules& rules) : rules_(rules), segmenter_(!rules.config.variation_literal) {}

    std::optional<Extent> read(const Block& block);
    // Judges a last segment that has no stop.
    std::optional<Extent> finish(Offset end);

    // The memory that every block touches, and what a block at `offset` touches besides.
    void prefetch() const;
    void prefetch_tables(Offset offset) const;

private:
    using ShingleSet = std::array<std::uint64_t, 4>;

    // What is known of the segment being read.
    struct Open {
        ShingleSet set{};
        // A hash of its symbols, while it is shorter than a shingle.
        std::uint32_t short_hash = 0;
        std::uint32_t new_shingles = 0;
        bool has_number = false;
        bool has_leading_number = false;
        bool has_marker = false;
    };

    std::optional<Extent> read_segments(const Block& block);
    void add(const Block& block, const Block::Shingles& shingles, Segmenter::Piece piece);
    void add_numbers(const Block& block, Mask digits);
    void add_to_set(std::span<const std::uint16_t> shingles);
    std::optional<Extent> close(Offset end);
    std::optional<Extent> judge(Offset end);
    [[nodiscard]] std::optional<std::size_t> latest_restated(int set_size) const;
    Offset evidence_after(std::optional<std::size_t> restated);
    [[nodiscard]] bool share_reached() const;
    // Only among restatements is a segment checked for what is new, so healthy text is spared that work.
    [[nodiscard]] bool watched() const { return segmenter_.start() < watched_until_; }

    const Rules& rules_;
    Segmenter segmenter_;
    Open open_;
    Numbers open_numbers_;
    Offset evidence_ = 0;
    Offset start_ = 0;
    Offset watched_until_ = 0;
    // Until this offset, the text is part of a record of data.
    Offset data_until_ = 0;
    // Bit n says whether the segment n back restated another.
    std::uint32_t restating_ = 0;
    // Which numbers had fallen in the latest restatement.
    unsigned fallen_ = 0;
    // The latest segments: how many there are, and which is replaced next.
    std::uint32_t size_ = 0;
    std::uint32_t next_ = 0;
    std::array<std::uint16_t, kMaxVariationWindow> set_sizes_{};
    std::array<ShingleSet, kMaxVariationWindow> sets_{};
    std::array<Numbers::Values, kMaxVariationWindow> numbers_{};
    Familiar familiar_;
};

}  // namespace spinguard
