#include "recycled.hpp"

#include <algorithm>

#include "prefetch.hpp"

namespace spinguard {
namespace {

// Each column shifts the 64-bit hash by this much, so it forgets what is 16 columns old.
constexpr unsigned kBitsPerColumn = 4;
constexpr unsigned kSampleBits = 3;
constexpr std::uint16_t kCountMask = 3;

// A list marker is the first number of a line, after at most this many letters ("12.", "Step 12:").
constexpr std::uint16_t kMarkerLetters = 8;

// Evidence is counted in parts of a column.
constexpr Offset kParts = 16;
// A streak counts only from this many columns on. Tables and boilerplate have something new in every record.
constexpr Offset kGrace = 200;
// What a new column takes away.
constexpr Offset kPenalty = 2 * kParts;
// The most columns that one sample speaks for.
constexpr Offset kMaxGap = 64;

// Healthy answers often hold a second copy of a passage, text without letters, and rows that repeat tightly.
Offset worth_of(unsigned seen, bool has_letters, bool tight) {
    Offset worth = kParts;
    worth /= seen == 1 ? 2 : 1;
    worth /= has_letters ? 1 : 2;
    worth /= tight ? 4 : 1;
    return worth;
}

bool ends_marker(Symbol symbol) {
    return symbol == '.' || symbol == ':' || symbol == ')' || symbol == U'\u3001' || symbol == U'\uFF0E' ||
           symbol == U'\uFF1A';
}

}  // namespace

void Recycled::sample(const Block& block, Samples& samples) {
    // Locals, because the stores to `samples` would otherwise keep the members out of registers.
    std::uint64_t hash = hash_;
    std::uint16_t columns = columns_;
    std::uint16_t letters = letters_;
    Offset blanks = blanks_;
    const Offset flood = prices_.flood;
    bool in_first_number = in_first_number_;
    std::size_t count = 0;
    samples.offset = block.offset;
    samples.flood_at = 0;
    for (std::size_t i = 0; i < block.symbols.size(); ++i) {
        const Symbol symbol = block.symbols[i];
        const Traits traits = block.traits[i];
        blanks = (blanks + 1) & -Offset{(traits & trait::blank) != 0};
        if ((traits & (trait::digit | trait::stop)) != 0 || in_first_number || blanks >= flood) [[unlikely]] {
            if (blanks >= flood) {
                samples.flood_at = i + 1;
                break;
            }
            // A rising list number is nothing new, so the hash forgets it.
            if ((traits & trait::digit) == 0) {
                hash = in_first_number && ends_marker(symbol) ? hash_before_number_ : hash;
                in_first_number = false;
            } else if (!line_has_number_) {
                line_has_number_ = true;
                in_first_number = static_cast<std::uint16_t>(letters - letters_before_line_) <= kMarkerLetters;
                hash_before_number_ = hash;
            }
            if (symbol == '\n') {
                line_has_number_ = false;
                letters_before_line_ = letters;
            }
            if (in_first_number) {
                hash = (hash << kBitsPerColumn) + mix(symbol);
                continue;
            }
        }
        const unsigned width = columns_of(traits);
        columns += width;
        letters += traits & trait::letter;
        hash = (hash << (kBitsPerColumn * width)) + mix(symbol);
        samples.list[count] = {
            .hash = hash, .length = static_cast<std::uint32_t>(i + 1), .columns = columns, .letters = letters};
        count += scatter(hash) >> (64 - kSampleBits) == 0 ? 1 : 0;
    }
    hash_ = hash;
    columns_ = columns;
    letters_ = letters;
    blanks_ = blanks;
    in_first_number_ = in_first_number;
    samples.count = count;
    for (Sample& sample : std::span(samples.list).first(count)) {
        sample.hash = scatter(mix(sample.hash));
        prefetch(&bucket_of(sample.hash));
    }
}

std::optional<Extent> Recycled::judge(const Samples& samples) {
    for (const Sample& sample : std::span(samples.list).first(samples.count)) {
        const Offset end = samples.offset + sample.length;
        const Offset gap = std::min<Offset>(kMaxGap, static_cast<std::uint16_t>(sample.columns - previous_.columns));
        const unsigned seen = count(sample.hash);
        const bool tight = is_tight(sample.hash);
        streak_start_ = streak_ == 0 ? previous_end_ : streak_start_;
        start_ = evidence_ == 0 ? streak_start_ : start_;
        const Offset gain = streak_ >= kGrace ? worth_of(seen, sample.letters != previous_.letters, tight) : 0;
        evidence_ = std::max<Offset>(0, evidence_ + (gap * (seen == 0 ? -kPenalty : gain)));
        streak_ = seen == 0 ? 0 : streak_ + gap;
        previous_ = sample;
        previous_end_ = end;
        if (evidence_ >= prices_.recycled * kParts) {
            return Extent{.start = start_, .end = end};
        }
    }
    if (samples.flood_at != 0) {
        const Offset end = samples.offset + static_cast<Offset>(samples.flood_at);
        return Extent{.start = end - blanks_, .end = end};
    }
    return std::nullopt;
}

// Returns how often the hash was seen before, up to kCountMask, and notes it.
unsigned Recycled::count(std::uint64_t hash) {
    Bucket& bucket = bucket_of(hash);
    const auto [newer, older] = bucket;
    const auto tag = static_cast<std::uint16_t>((hash >> 32U) & ~std::uint64_t{kCountMask});
    // An entry with this tag leaves only its count.
    const unsigned in_newer = newer ^ tag;
    const unsigned in_older = older ^ tag;
    const unsigned least = std::min(in_newer, in_older);
    const unsigned seen = least <= kCountMask ? least : 0;
    bucket = {static_cast<std::uint16_t>(tag | std::min<unsigned>(seen + 1, kCountMask)),
              in_newer <= kCountMask ? older : newer};
    return seen;
}

bool Recycled::is_tight(std::uint64_t hash) {
    const auto tag = static_cast<std::uint16_t>(hash >> 24U);
    std::uint16_t found = 0;
    for (const std::uint16_t recent : recent_) {
        found |= recent == tag ? 1 : 0;
    }
    recent_[recent_next_++ % kRecent] = tag;
    return found != 0;
}

}  // namespace spinguard
