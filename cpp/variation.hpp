// Variation: short segments that restate one another.
//
// A segment's shingles are hashed into a set of 256 bits, and it restates a recent segment when the two sets overlap
// enough (Jaccard). A list of similar but different things does that too, so a restatement is evidence only if it
// brings no new shingle. O(1) a symbol, and O(variation_window) a segment.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "rules.hpp"
#include "segmenter.hpp"
#include "simd.hpp"

namespace spinguard {

class Variation {
public:
    explicit Variation(const Rules& rules) : rules_(rules), segmenter_(rules.config.variation_literal) {}

    std::optional<Extent> read(const Block& block);
    std::optional<Extent> finish(Offset end);

    // The memory that reading healthy text touches.
    void prefetch() const;

private:
    // The hashes met lately. It forgets them all at once when it gets so full that new ones would pass for old.
    class Familiar {
    public:
        // Returns whether the hash is new.
        bool add(std::uint16_t hash);
        void forget_if_full();

    private:
        static constexpr std::size_t kBits = 8192;
        static constexpr std::size_t kFull = kBits * 3 / 10;
        std::size_t count_ = 0;
        std::bitset<kBits> bits_;
    };

    // What the segment that has just ended restates.
    struct Comparison {
        bool restates = false;
        // Its numbers add up to more than those of the latest segment that it restates.
        bool counts_up = false;
    };

    std::optional<Extent> judge(Offset end);
    Comparison compare(const Segment& segment);
    Offset evidence_after(const Segment& segment, Comparison comparison);
    [[nodiscard]] bool share_reached() const;

    const Rules& rules_;
    Offset evidence_ = 0;
    Offset start_ = 0;
    // Until this offset, the text is part of a record with numbers in it.
    Offset numbered_until_ = 0;
    // Bit n says whether the segment n back restated another.
    std::uint64_t restated_ = 0;
    // The latest segments: how many there are, and which is replaced next.
    std::size_t size_ = 0;
    std::size_t next_ = 0;
    Segmenter segmenter_;
    std::array<std::uint16_t, kMaxVariationWindow> set_sizes_{};
    std::array<std::uint32_t, kMaxVariationWindow> sums_{};
    std::array<simd::Bits256, kMaxVariationWindow> sets_{};
    Familiar familiar_;
};

}  // namespace spinguard
