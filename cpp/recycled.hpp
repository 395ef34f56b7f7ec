// Recycled text: loops that drift or shuffle, seen as long stretches in which nothing is new.
//
// The last 16 columns are hashed, and one hash in eight, chosen by its value, is looked up in a small table. A copy of
// a passage yields the same samples wherever it stands. Samples that were seen before add evidence and new ones take
// it away. O(1) a symbol.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "rules.hpp"
#include "symbol.hpp"

namespace spinguard {

class Recycled {
public:
    struct Sample {
        std::uint64_t hash;
        // The length of the block up to the sample, and running totals at that point.
        std::uint32_t length;
        std::uint16_t columns;
        std::uint16_t letters;
    };
    struct Samples {
        std::array<Sample, kMaxBlock + 1> list;
        std::size_t count;
        Offset offset;
        // The length of the block up to the symbol that completes a flood of blanks, or 0.
        std::size_t flood_at;
    };

    explicit Recycled(const Rules& rules) : prices_(rules.prices) {}

    // A block is taken in two steps, so that the table can be fetched while other work goes on.
    void sample(const Block& block, Samples& samples);
    std::optional<Extent> judge(const Samples& samples);

private:
    // The two latest hashes of a bucket, each as a tag with its count in the low bits.
    using Bucket = std::array<std::uint16_t, 2>;
    static constexpr unsigned kBucketBits = 11;
    // How many samples back a repeat counts as tight.
    static constexpr std::size_t kRecent = 16;

    Bucket& bucket_of(std::uint64_t hash) { return table_[hash >> (64 - kBucketBits)]; }
    unsigned count(std::uint64_t hash);
    bool is_tight(std::uint64_t hash);

    const Prices& prices_;
    std::uint64_t hash_ = 0;
    // The hash before the first number of the line, while that number may still turn out to be a list marker.
    std::uint64_t hash_before_number_ = 0;
    bool in_first_number_ = false;
    bool line_has_number_ = false;
    std::uint16_t columns_ = 0;
    std::uint16_t letters_ = 0;
    std::uint16_t letters_before_line_ = 0;
    Offset blanks_ = 0;

    Sample previous_{};
    Offset previous_end_ = 0;
    // The columns since the last new sample, and where they began.
    Offset streak_ = 0;
    Offset streak_start_ = 0;
    Offset evidence_ = 0;
    Offset start_ = 0;
    std::size_t recent_next_ = 0;
    std::array<std::uint16_t, kRecent> recent_{};
    std::array<Bucket, std::size_t{1} << kBucketBits> table_{};
};

}  // namespace spinguard
