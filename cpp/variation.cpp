#include "variation.hpp"

#include <algorithm>
#include <bit>

#include "prefetch.hpp"

namespace spinguard {
namespace {

// Evidence is counted in parts of a character. Text within kRecord characters after a number gets one part: counting
// is often what was asked for.
constexpr Offset kParts = 5;
constexpr Offset kRecord = 400;
// A new word takes away this many characters and a quarter of the rest. New numbers that do not count up take less.
constexpr Offset kNewWordPenalty = 300;
constexpr Offset kNewDataPenalty = 100;
// A segment with fewer letters than one in this many characters is a table or a drawing.
constexpr Offset kSparseLetters = 8;

}  // namespace

std::optional<Extent> Variation::read(const Block& block) {
    for (std::size_t index = 0; segmenter_.read(block, index);) {
        if (const auto extent = judge(block.offset + static_cast<Offset>(index))) {
            return extent;
        }
    }
    return std::nullopt;
}

std::optional<Extent> Variation::finish(Offset end) { return segmenter_.finish() ? judge(end) : std::nullopt; }

std::optional<Extent> Variation::judge(Offset end) {
    const Segment& segment = segmenter_.segment();
    const Comparison comparison = compare(segment);
    restated_ = (restated_ << 1U) | (comparison.restates ? 1U : 0U);
    numbered_until_ = segment.digits != 0 ? end + kRecord : numbered_until_;
    if (!comparison.restates && evidence_ == 0) {
        return std::nullopt;
    }
    start_ = evidence_ == 0 ? segment.start : start_;
    evidence_ = std::max<Offset>(0, evidence_after(segment, comparison));
    if (comparison.restates && evidence_ > 0 && evidence_ >= rules_.prices.variation * kParts && share_reached()) {
        return Extent{.start = start_, .end = end};
    }
    return std::nullopt;
}

Variation::Comparison Variation::compare(const Segment& segment) {
    simd::Bits256 set{};
    for (const std::uint16_t shingle : segment.shingles()) {
        set[shingle >> 14U] |= std::uint64_t{1} << ((shingle >> 8U) & 63U);
    }
    std::array<std::uint16_t, kMaxVariationWindow> shared;  // Written by overlap before it is read.
    std::uint16_t set_size = 0;
    simd::kernels().overlap(set, {&set, 1}, &set_size);
    simd::kernels().overlap(set, std::span(sets_).first(size_), shared.data());

    Comparison comparison;
    for (std::size_t age = 1; age <= size_; ++age) {
        const std::size_t i = next_ >= age ? next_ - age : next_ + size_ - age;
        if (shared[i] >= rules_.config.variation_overlap * (set_size + set_sizes_[i] - shared[i])) {
            comparison = {.restates = true, .counts_up = segment.sum > sums_[i]};
            break;
        }
    }
    sets_[next_] = set;
    set_sizes_[next_] = set_size;
    sums_[next_] = segment.sum;
    size_ = std::max(size_, ++next_);
    next_ = next_ == static_cast<std::size_t>(rules_.config.variation_window) ? 0 : next_;
    return comparison;
}

Offset Variation::evidence_after(const Segment& segment, Comparison comparison) {
    const Offset weight = segment.length + 1;
    if (rules_.config.variation_literal) {
        return evidence_ + ((comparison.restates ? weight : -weight) * kParts);
    }
    bool new_words = segment.letters * kSparseLetters < segment.length;
    for (const std::uint16_t shingle : segment.shingles()) {
        new_words |= familiar_.add(shingle);
    }
    const bool new_data = segment.digits != 0 && comparison.restates && !comparison.counts_up &&
                          familiar_.add(static_cast<std::uint16_t>(scatter(segment.digits) >> 48U));
    familiar_.forget_if_full();
    if (new_words) {
        return (evidence_ * 3 / 4) - (kNewWordPenalty * kParts);
    }
    if (new_data) {
        return evidence_ - (kNewDataPenalty * kParts);
    }
    if (!comparison.restates) {
        return evidence_;
    }
    return evidence_ + (weight * (segment.start < numbered_until_ ? 1 : kParts));
}

bool Variation::share_reached() const {
    const int restating = std::popcount(restated_ & ((std::uint64_t{1} << size_) - 1));
    return restating / static_cast<double>(size_) >= rules_.config.variation_share;
}

void Variation::prefetch() const {
    spinguard::prefetch(
        this, sizeof(*this) - sizeof familiar_ - sizeof sets_ + (Config{}.variation_window * sizeof sets_[0]));
}

bool Variation::Familiar::add(std::uint16_t hash) {
    auto bit = bits_[hash % kBits];
    const bool is_new = !bit;
    bit = true;
    count_ += is_new ? 1 : 0;
    return is_new;
}

void Variation::Familiar::forget_if_full() {
    if (count_ > kFull) {
        count_ = 0;
        bits_.reset();
    }
}

}  // namespace spinguard
