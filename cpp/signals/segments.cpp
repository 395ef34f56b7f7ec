#include "segments.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "../support/bits.hpp"
#include "../support/simd.hpp"

namespace spinguard {
namespace {

// In characters, as pi-repetition-guard has it. A longer segment is left out if the text is taken literally, and else
// cut at the next symbol that is no part of a word.
constexpr Offset kShortSegment = 100;

}  // namespace

std::optional<Segments::Segment> Segments::push(Symbol symbol, Offset offset) {
    const Traits traits = traits_of(symbol);
    const bool blank = (traits & trait::blank) != 0;
    const bool after_soft_stop = (std::exchange(previous_, traits) & trait::soft_stop) != 0;
    if (length_ == 0) {
        if (blank) {
            return std::nullopt;
        }
        start_ = offset;
    }
    // A stop needs a letter before it, so "12." and a rule of dashes belong to the sentence that follows.
    const bool stops = has_letter_ && ((traits & trait::stop) != 0 || (blank && after_soft_stop));
    const bool cut =
        length_ >= kShortSegment && !config_.variation_literal && (traits & (trait::letter | trait::digit)) == 0;
    if (!(blank && (stops || cut))) {
        add(symbol, traits);
    }
    return stops || cut ? close() : std::nullopt;
}

// Unless the text is taken literally, one digit is like another.
void Segments::add(Symbol symbol, Traits traits) {
    const Symbol digit = '0' + (config_.variation_literal ? digit_value(symbol) : 0);
    const std::uint64_t byte = (traits & trait::digit) != 0 ? digit : fingerprint(symbol);
    bytes_ = (bytes_ >> 8U) | (byte << 56U);
    has_letter_ = has_letter_ || (traits & trait::letter) != 0;
    if (++length_ < kShingle) {
        short_hash_ = (short_hash_ * 0x01000193U) + symbol;
    } else {
        add_to_set(shingle_at(&std::bit_cast<std::array<std::uint8_t, 8>>(bytes_).back()));
    }
}

std::optional<Segments::Segment> Segments::close() {
    // A segment shorter than a shingle is compared whole.
    if (length_ < kShingle) {
        add_to_set(static_cast<std::uint16_t>(mix(short_hash_) >> 48U));
    }
    std::optional<Segment> segment;
    if (!config_.variation_literal || (length_ <= kShortSegment && has_letter_)) {
        segment = {.start = start_, .length = length_, .restates = simd::run([&] { return restates(); })};
        restating_ = (restating_ << 1U) | std::uint32_t{segment->restates};
        sets_[next_] = set_;
        size_ = std::max(size_, ++next_);
        next_ = std::cmp_equal(next_, config_.variation_window) ? 0 : next_;
    }
    length_ = 0;
    has_letter_ = false;
    short_hash_ = 0;
    set_ = {};
    return segment;
}

bool Segments::restates() const {
    return std::any_of(sets_.data(), sets_.data() + size_, [&](const ShingleSet& other) {
        int shared = 0;
        int all = 0;
        for (std::size_t word = 0; word < set_.size(); ++word) {
            shared += std::popcount(set_[word] & other[word]);
            all += std::popcount(set_[word] | other[word]);
        }
        return shared >= config_.variation_overlap * all;
    });
}

bool Segments::enough_restate() const {
    const int count = std::popcount(restating_ & below(static_cast<int>(size_)));
    return count > 0 && count / static_cast<double>(size_) >= config_.variation_share;
}

}  // namespace spinguard
