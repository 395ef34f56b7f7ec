#include "variation.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "../support/prefetch.hpp"
#include "../support/simd.hpp"

namespace spinguard {
namespace {

// Evidence is counted in parts of a character. Text gets fewer within kRecord characters after a number, list markers
// aside, or after a pattern: a segment with kPatternLength characters for each different shingle. Counting, and long
// rows of a few values, are often what was asked for.
constexpr Offset kPatternLength = 3;
constexpr Offset kParts = 7;
constexpr Offset kDataParts = 2;
constexpr Offset kRecord = 400;
// A restatement with this many others among the last 32 segments opens the next kWatch characters to judgement.
constexpr int kCompany = 3;
constexpr Offset kWatch = 1500;
// A new word takes away this many characters and a quarter of the evidence. Fewer than kWordShingles new shingles take
// their share of that: a counter brings one when it grows a digit. New numbers that do not just count take less.
constexpr Offset kWordShingles = 3;
constexpr Offset kNewWordPenalty = 300;
constexpr Offset kNewDataPenalty = 100;
// A segment with fewer letters than one in this many characters is a table or a drawing.
constexpr Offset kSparseLetters = 16;

std::uint16_t hash_of(std::uint64_t value) { return static_cast<std::uint16_t>(mix(value) >> 48U); }

}  // namespace

std::optional<Extent> Variation::read(const Block& block) {
    return simd::run([&] { return read_segments(block); });
}

std::optional<Extent> Variation::finish(Offset end) { return segmenter_.length() > 0 ? close(end) : std::nullopt; }

std::optional<Extent> Variation::read_segments(const Block& block) {
    // Unless the text is taken literally, one digit is like another, and three wide letters make a shingle.
    const bool literal = rules_.config.variation_literal;
    const std::uint8_t folded_digits = literal ? 0 : 10;
    Block::Bytes bytes = block.bytes;
    for (std::uint8_t& byte : bytes) {
        byte = static_cast<std::uint8_t>(byte - '0') < folded_digits ? '0' : byte;
    }
    Block::Shingles shingles;  // Filled right here.
    block.shingle(bytes, literal ? 0 : trait::wide, shingles);
    for (int at = 0; at < block.size;) {
        const Segmenter::Piece piece = segmenter_.next(block, at);
        add(block, shingles, piece);
        if (piece.last) {
            if (const auto extent = close(block.offset + at)) {
                return extent;
            }
        }
    }
    return std::nullopt;
}

void Variation::add(const Block& block, const Block::Shingles& shingles, Segmenter::Piece piece) {
    const Mask positions = between(piece.first, piece.end);
    open_.has_number |= (block.digit & ~block.leading_number & positions) != 0;
    open_.has_leading_number |= (block.leading_number & positions) != 0;
    open_.has_marker |= (block.marker_end & positions) != 0;
    for (int at = piece.first; at < piece.end && segmenter_.length() < Block::kShingle; ++at) {
        open_.short_hash = (open_.short_hash * 0x01000193U) + block.symbols[at];
    }

    // Only shingles that lie wholly within the segment count.
    const auto first = std::max<Offset>(piece.first, piece.end - segmenter_.length() + Block::kShingle - 1);
    const auto own = std::span(shingles).first(static_cast<std::size_t>(piece.end));
    const auto whole = own.subspan(std::min(own.size(), static_cast<std::size_t>(first)));
    add_to_set(whole);
    if (watched()) {
        open_.new_shingles += familiar_.add(whole);
        add_numbers(block, block.digit & positions);
    }
}

void Variation::add_to_set(std::span<const std::uint16_t> shingles) {
#pragma GCC unroll 4
    for (const std::size_t shingle : shingles) {
        open_.set[shingle >> 14U] |= std::uint64_t{1} << (shingle % 64U);
    }
}

// A date, a time or a version reads as one number.
void Variation::add_numbers(const Block& block, Mask digits) {
    for (; digits != 0; digits &= digits - 1) {
        const std::uint8_t* const digit = block.bytes_through(first_of(digits)) - 1;
        const bool joined = (digit[-1] == '.' || digit[-1] == '-' || digit[-1] == ':') && Block::is_digit(digit[-2]);
        open_numbers_.add_digit(*digit, joined || Block::is_digit(digit[-1]));
    }
}

std::optional<Extent> Variation::close(Offset end) {
    const Offset length = segmenter_.length();
    if (length < Block::kShingle) {
        const std::uint16_t shingle = hash_of(open_.short_hash);
        add_to_set({&shingle, 1});
        open_.new_shingles += watched() ? familiar_.add({&shingle, 1}) : 0;
    }
    const bool skipped = rules_.config.variation_literal && (length > kShortSegment || segmenter_.letters() == 0);
    const auto extent = skipped ? std::nullopt : judge(end);
    segmenter_.clear();
    open_ = {};
    open_numbers_ = {};
    return extent;
}

std::optional<Extent> Variation::judge(Offset end) {
    int set_size = 0;
    for (const std::uint64_t word : open_.set) {
        set_size += std::popcount(word);
    }
    const auto restated = latest_restated(set_size);
    const bool numbered = open_.has_number || (open_.has_leading_number && !open_.has_marker);
    const bool pattern = set_size * kPatternLength < segmenter_.length() - Block::kShingle;
    data_until_ = numbered || pattern ? end + kRecord : data_until_;
    if (watched() || rules_.config.variation_literal) {
        start_ = evidence_ == 0 ? segmenter_.start() : start_;
        evidence_ = std::max<Offset>(0, evidence_after(restated));
    } else {
        evidence_ = 0;
    }
    const bool suspect = restated && std::popcount(restating_) >= kCompany && !rules_.config.variation_literal;
    watched_until_ = suspect ? end + kWatch : watched_until_;
    restating_ = (restating_ << 1U) | std::uint32_t{restated.has_value()};

    sets_[next_] = open_.set;
    set_sizes_[next_] = static_cast<std::uint16_t>(set_size);
    if (watched()) {
        numbers_[next_] = open_numbers_.values();
    }
    size_ = std::max(size_, ++next_);
    next_ = std::cmp_equal(next_, rules_.config.variation_window) ? 0 : next_;

    if (evidence_ >= std::max<Offset>(1, rules_.thresholds.variation * kParts) && restated && share_reached()) {
        return Extent{.start = start_, .end = end};
    }
    return std::nullopt;
}

std::optional<std::size_t> Variation::latest_restated(int set_size) const {
    const double overlap = rules_.config.variation_overlap;
    Mask alike = 0;
    for (std::size_t i = 0; i < size_; ++i) {
        int shared = 0;
        for (std::size_t word = 0; word < open_.set.size(); ++word) {
            shared += std::popcount(open_.set[word] & sets_[i][word]);
        }
        alike |= Mask{shared >= overlap * (set_size + set_sizes_[i] - shared)} << i;
    }
    const Mask newer = alike & below(static_cast<int>(next_));
    return alike == 0 ? std::nullopt : std::optional<std::size_t>(std::bit_width(newer != 0 ? newer : alike) - 1);
}

Offset Variation::evidence_after(std::optional<std::size_t> restated) {
    const Offset weight = segmenter_.length() + 1;
    if (rules_.config.variation_literal) {
        return evidence_ + ((restated ? weight : -weight) * kParts);
    }
    // Counters move in the same directions from one restatement to the next. Data does not.
    bool new_data = false;
    if (restated && !open_numbers_.empty()) {
        const unsigned fallen = open_numbers_.fallen_since(numbers_[*restated]);
        const std::uint16_t digits = hash_of(open_numbers_.hash());
        new_data = std::exchange(fallen_, fallen) != fallen && familiar_.add({&digits, 1}) != 0;
    }
    familiar_.age(open_.new_shingles + unsigned{new_data});
    const bool sparse = segmenter_.letters() * kSparseLetters < segmenter_.length();
    if (const Offset news = sparse ? kWordShingles : std::min<Offset>(open_.new_shingles, kWordShingles); news > 0) {
        return evidence_ - (((evidence_ / 4) + (kNewWordPenalty * kParts)) * news / kWordShingles);
    }
    if (new_data) {
        return evidence_ - (kNewDataPenalty * kParts);
    }
    return evidence_ + (weight * (segmenter_.start() < data_until_ ? kDataParts : kParts));
}

bool Variation::share_reached() const {
    return std::popcount(restating_ & below(static_cast<int>(size_))) / static_cast<double>(size_) >=
           rules_.config.variation_share;
}

void Variation::prefetch() const {
    constexpr std::size_t kUnusedSets = kMaxVariationWindow - kUsualVariationWindow;
    spinguard::prefetch(this, sizeof(*this) - sizeof familiar_ - sizeof numbers_ - (kUnusedSets * sizeof(ShingleSet)));
}

void Variation::prefetch_tables(Offset offset) const {
    if (offset < watched_until_) {
        spinguard::prefetch(&familiar_, sizeof familiar_);
        spinguard::prefetch(&numbers_, kUsualVariationWindow * sizeof(Numbers::Values));
    }
}

}  // namespace spinguard
