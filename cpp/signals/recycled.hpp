// Recycled text: loops that drift or shuffle, seen as long stretches in which nothing is new.
//
// One position in eight is chosen by the text before it, so a copy of a passage yields the same samples wherever it
// stands. The last 16 columns at each sample are looked up in a small table. Samples that were seen before add
// evidence, and new ones take it away. O(1) a symbol.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "../rules.hpp"
#include "../text/block.hpp"

namespace spinguard {

class Recycled {
public:
    struct Samples {
        Mask positions;
        std::array<std::uint64_t, kBlock> hashes;
    };

    explicit Recycled(const Rules& rules)
        : thresholds_(rules.thresholds), raw_ids_(rules.alphabet == Alphabet::token_ids) {}

    // A block is taken in two steps, so that the table can be fetched while other work goes on.
    void sample(const Block& block, Samples& samples);
    std::optional<Extent> judge(const Block& block, const Samples& samples);

    // The memory that every block touches.
    void prefetch() const;

private:
    // The two latest hashes of a bucket, each as a tag with its count in the low bits.
    using Bucket = std::array<std::uint16_t, 2>;
    static constexpr unsigned kBucketBits = 11;
    // How many samples back a repeat counts as tight.
    static constexpr std::size_t kRecent = 16;

    // A point in the stream, with the columns and the letters before it.
    struct Mark {
        Offset offset = 0;
        Offset columns = 0;
        Offset letters = 0;

        // Wide letters count once, and padding not at all, unless the two are mixed.
        [[nodiscard]] Offset characters_since(const Mark& earlier) const {
            return std::min(offset - earlier.offset, columns - earlier.columns);
        }
    };

    void take_samples(const Block& block, Samples& samples);
    Mask fill_gaps(const Block& block, Mask chosen);
    std::optional<Extent> weigh_samples(const Block& block, const Samples& samples);
    void weigh(std::uint64_t hash, unsigned seen, const Mark& mark, const Mark& previous, const Mark& last_new);
    std::optional<Extent> flood_in(const Block& block);
    [[nodiscard]] Mark mark_after(const Block& block, Mask positions) const;
    Bucket& bucket_of(std::uint64_t hash) { return table_[hash >> (64 - kBucketBits)]; }
    unsigned count(std::uint64_t hash);
    bool is_tight(std::uint64_t hash);

    const Thresholds& thresholds_;
    bool raw_ids_;
    Mark block_start_;
    Mark previous_;
    Mark last_new_;
    // The positions of the next block that a list marker still mutes.
    Mask muted_ = 0;
    // The symbols since the last chosen position, up to 64, and since the last one that is not blank.
    int unchosen_ = 0;
    Offset blanks_ = 0;
    Offset evidence_ = 0;
    Offset start_ = 0;
    std::size_t recent_next_ = 0;
    std::array<std::uint16_t, kRecent> recent_{};
    std::array<Bucket, std::size_t{1} << kBucketBits> table_{};
};

}  // namespace spinguard
