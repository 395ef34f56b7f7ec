#include "segmenter.hpp"

#include <algorithm>

namespace spinguard {
namespace {

// Five shifts push a character out of the hash.
constexpr std::uint64_t roll(std::uint64_t hash, Symbol symbol) { return (hash << 13U) + scatter(symbol + 1); }
constexpr std::uint16_t shingle_of(std::uint64_t hash) { return static_cast<std::uint16_t>(scatter(hash) >> 48U); }

// A date, a time or a version reads as one number.
bool joins_digits(Symbol symbol) { return symbol == ':' || symbol == '.' || symbol == '-'; }

}  // namespace

bool Segmenter::read(const Block& block, std::size_t& index) {
    constexpr Traits kSpecial = trait::digit | trait::stop | trait::soft_stop;
    while (index < block.symbols.size()) {
        if (!between_ && !after_soft_stop_ && !in_number_ && segment_.length < kShortSegment) {
            // The middle of a sentence, where nothing needs a decision.
            const std::size_t first = index;
            const std::size_t end =
                std::min(block.symbols.size(), first + static_cast<std::size_t>(kShortSegment - segment_.length));
            std::uint16_t* out = segment_.shingle_list.data() + segment_.shingle_count;
            std::uint64_t hash = hash_;
            unsigned letters = 0;
            std::size_t i = first;
            for (; i < end && (block.traits[i] & kSpecial) == 0; ++i) {
                hash = roll(hash, block.symbols[i]);
                *out++ = shingle_of(hash);
                letters += block.traits[i] & trait::letter;
            }
            index = i;
            hash_ = hash;
            segment_.letters += letters;
            segment_.length += static_cast<Offset>(i - first);
            segment_.shingle_count += i - first;
            if (i == block.symbols.size()) {
                break;
            }
        }
        const std::size_t i = index++;
        if (read_special(block.symbols[i], block.traits[i], block.offset + static_cast<Offset>(i))) {
            return true;
        }
    }
    return false;
}

bool Segmenter::read_special(Symbol symbol, Traits traits, Offset offset) {
    const bool blank = (traits & trait::blank) != 0;
    if (between_) {
        if (blank) {
            return false;
        }
        between_ = false;
        hash_ = 0;
        segment_.start = offset;
        segment_.length = segment_.letters = 0;
        segment_.digits = segment_.sum = 0;
        segment_.shingle_count = 0;
    }
    // A stop needs a letter before it, so "12." and a rule of dashes belong to the sentence that follows.
    const bool ends = segment_.letters > 0 && ((traits & trait::stop) != 0 || (blank && after_soft_stop_));
    after_soft_stop_ = (traits & trait::soft_stop) != 0;
    if (ends && blank) {
        return finish();
    }
    ++segment_.length;
    segment_.letters += traits & trait::letter;
    if ((traits & trait::digit) != 0 && !literal_) {
        in_number_ = true;
        number_ = (number_ << 4U) | (symbol & 0xFU);
        segment_.digits = ((segment_.digits * 31) + symbol) | 0x80000000U;
    } else {
        if (!joins_digits(symbol)) {
            segment_.sum += number_;
            number_ = 0;
            in_number_ = false;
        }
        shingle(symbol);
    }
    const bool between_words = (traits & (trait::letter | trait::digit)) == 0;
    const bool too_long =
        segment_.length > kShortSegment && (between_words || segment_.length == std::ssize(segment_.shingle_list));
    return (ends || (too_long && !literal_)) && finish();
}

void Segmenter::shingle(Symbol symbol) {
    if (segment_.shingle_count < segment_.shingle_list.size()) {
        hash_ = roll(hash_, symbol);
        segment_.shingle_list[segment_.shingle_count++] = shingle_of(hash_);
    }
}

bool Segmenter::finish() {
    const bool pending = !between_;
    segment_.sum += number_;
    number_ = 0;
    between_ = true;
    after_soft_stop_ = in_number_ = false;
    return pending && (!literal_ || (segment_.letters > 0 && segment_.length <= kShortSegment));
}

}  // namespace spinguard
