#include "recycled.hpp"

#include <algorithm>
#include <bit>

#include "../support/prefetch.hpp"
#include "../support/simd.hpp"

namespace spinguard {
namespace {

// A position is a sample if its shingle is below this.
constexpr std::uint16_t kSampleBelow = 0x10000 / 8;
constexpr int kWindow = Block::kContext;
constexpr std::uint16_t kCountMask = 3;

// Evidence is counted in parts of a column.
constexpr Offset kParts = 16;
// What a new column takes away.
constexpr Offset kPenalty = 48;
// The most columns that one sample speaks for.
constexpr Offset kMaxGap = 128;

// Healthy answers often hold a second copy of a passage, text without letters, and rows that repeat tightly.
Offset worth_of(unsigned seen, bool has_letters, bool tight) {
    Offset worth = kParts;
    worth /= seen == 1 ? 2 : 1;
    worth /= has_letters ? 1 : 4;
    worth /= tight ? 2 : 1;
    return worth;
}

}  // namespace

void Recycled::sample(const Block& block, Samples& samples) {
    simd::run([&] { take_samples(block, samples); });
}

std::optional<Extent> Recycled::judge(const Block& block, const Samples& samples) {
    return simd::run([&] { return weigh_samples(block, samples); });
}

void Recycled::take_samples(const Block& block, Samples& samples) {
    Block::Shingles shingles;  // Filled right here.
    block.shingle(block.bytes, 0, shingles);
    std::array<std::uint8_t, kBlock> chosen;  // Filled right here.
    for (std::size_t i = 0; i < kBlock; ++i) {
        chosen[i] = shingles[i] < kSampleBelow ? 1 : 0;
    }

    // A rising list number is nothing new, so no sample may see one.
    Mask muted = block.leading_number | muted_;
    muted_ = (muted_ >> 1U) >> static_cast<unsigned>(block.size - 1);
    for (Mask ends = block.marker_end; ends != 0; ends &= ends - 1) {
        const int end = first_of(ends) + kWindow - 1;
        muted |= below_any(end) & ~below(first_of(ends));
        muted_ = below_any(end - block.size);
    }
    samples.positions = fill_gaps(block, mask_of(chosen) & below(block.size)) & ~muted;

    std::uint64_t* hash = samples.hashes.data();
    for (Mask rest = samples.positions; rest != 0; rest &= rest - 1) {
        const int at = first_of(rest);
        const std::uint8_t* const end = block.bytes_through(at);
        const std::uint64_t older = has(block.wide, at) ? 0 : word_at(end - kWindow);
        *hash = mix(word_at(end - (kWindow / 2)) + std::rotl(older * 0xBF58476D1CE4E5B9ULL, 32));
        spinguard::prefetch(&bucket_of(*hash++));
    }
}

// Text of a few words may choose no position at all. After 64 symbols without one, each multiple of 64 stands in.
Mask Recycled::fill_gaps(const Block& block, Mask chosen) {
    const auto stand_in = static_cast<int>(-static_cast<std::uint64_t>(block.offset) % kMaskBits);
    const bool needed = stand_in < std::min(block.size, first_of(chosen)) && unchosen_ + stand_in >= kMaskBits;
    unchosen_ =
        std::min(kMaskBits, (chosen == 0 ? unchosen_ : 0) + block.size - static_cast<int>(std::bit_width(chosen)));
    return chosen | (Mask{needed} << stand_in);
}

std::optional<Extent> Recycled::weigh_samples(const Block& block, const Samples& samples) {
    const auto flood = flood_in(block);
    const std::uint64_t* hash = samples.hashes.data();
    // The block's positions up to the previous sample, and up to the last new one. 0 for one in an earlier block.
    Mask previous = 0;
    Mask last_new = 0;
    const auto mark_or = [&](Mask positions, const Mark& earlier) {
        return positions != 0 ? mark_after(block, positions) : earlier;
    };
    // Most blocks of healthy text can hold no streak that counts, and then only the table needs an update.
    const Mark block_end = mark_after(block, below(block.size));
    const bool calm = evidence_ == 0 && block_end.characters_since(last_new_) < thresholds_.grace;
    for (Mask rest = samples.positions; rest != 0; rest &= rest - 1, ++hash) {
        const Mask through = rest ^ (rest - 1);
        const unsigned seen = count(*hash);
        if (!calm) {
            const Mark mark = mark_after(block, through);
            if (flood && mark.offset > flood->end) {
                break;
            }
            weigh(*hash, seen, mark, mark_or(previous, previous_), mark_or(last_new, last_new_));
            if (evidence_ >= thresholds_.recycled * kParts) {
                return Extent{.start = start_, .end = mark.offset};
            }
        }
        previous = through;
        last_new |= through & -Mask{seen == 0};
    }
    previous_ = mark_or(previous, previous_);
    last_new_ = mark_or(last_new, last_new_);
    block_start_ = block_end;
    return flood;
}

void Recycled::weigh(std::uint64_t hash, unsigned seen, const Mark& mark, const Mark& previous, const Mark& last_new) {
    const bool past_grace = previous.characters_since(last_new) >= thresholds_.grace;
    if (evidence_ == 0 && !past_grace) {
        return;
    }
    const Offset gap = std::min(kMaxGap, mark.columns - previous.columns);
    if (seen == 0) {
        evidence_ = std::max<Offset>(0, evidence_ - (gap * kPenalty));
    } else if (past_grace) {
        start_ = evidence_ == 0 ? last_new.offset : start_;
        // Raw ids do not show their letters. Among them, a tight repeat is most likely a grid.
        const bool tight = is_tight(hash);
        evidence_ += gap * worth_of(seen, raw_ids_ ? !tight : mark.letters != previous.letters, tight);
    }
}

// Whitespace without end is a loop however it is mixed. A flood is longer than a block.
std::optional<Extent> Recycled::flood_in(const Block& block) {
    const Offset missing = thresholds_.blanks - blanks_;
    const Mask filled = ~block.blank & below(block.size);
    if (std::min(first_of(filled), block.size) >= missing) {
        return Extent{.start = block.offset - blanks_, .end = block.offset + missing};
    }
    blanks_ = (filled == 0 ? blanks_ : 0) + block.size - static_cast<int>(std::bit_width(filled));
    return std::nullopt;
}

// `positions` are the first few of the block. Indentation and padding say nothing, so they take no column.
Recycled::Mark Recycled::mark_after(const Block& block, Mask positions) const {
    return {.offset = block.offset + std::popcount(positions),
            .columns = block_start_.columns + std::popcount(positions & ~block.padding) +
                       std::popcount(positions & block.wide),
            .letters = block_start_.letters + std::popcount(positions & block.letter)};
}

// Returns how often the hash was seen before, up to kCountMask, and notes it.
unsigned Recycled::count(std::uint64_t hash) {
    Bucket& bucket = bucket_of(hash);
    const auto [newer, older] = bucket;
    const auto tag = static_cast<std::uint16_t>((hash >> 32U) & ~std::uint64_t{kCountMask});
    // An entry with this tag leaves only its count. Masks stand for branches, which could not be predicted.
    const unsigned in_newer = newer ^ tag;
    const unsigned least = std::min<unsigned>(in_newer, older ^ tag);
    const unsigned seen = least & -unsigned{least <= kCountMask};
    bucket = {static_cast<std::uint16_t>(tag | (seen + unsigned{seen < kCountMask})),
              static_cast<std::uint16_t>(newer ^ ((newer ^ older) & -unsigned{in_newer <= kCountMask}))};
    return seen;
}

bool Recycled::is_tight(std::uint64_t hash) {
    const auto tag = static_cast<std::uint16_t>(hash >> 24U);
    const bool found = std::count(recent_.begin(), recent_.end(), tag) != 0;
    recent_[recent_next_++ % kRecent] = tag;
    return found;
}

void Recycled::prefetch() const { spinguard::prefetch(this, sizeof(*this) - sizeof table_); }

}  // namespace spinguard
