#include "required_length.hpp"

#include <algorithm>

namespace spinguard {

Offset RequiredLength::of(Offset period) {
    survey(period);
    const Thresholds& thresholds = rules_.thresholds;
    const Offset least = rules_.least_run(period);
    if (rules_.alphabet == Alphabet::text && (all_ignored_ || (filled_ == 0 && rules_.config.ignore_blank))) {
        return kNever;
    }
    if (!says_something(period)) {
        return std::max(least, std::clamp(kGridRows * period, thresholds.flood, thresholds.grid));
    }
    if (is_record()) {
        return std::max(least, thresholds.record);
    }
    if (!repeats_one_word(period)) {
        return least;
    }
    const bool is_sentence = (any_ & (trait::stop | trait::soft_stop)) != 0;
    return std::max(least, is_sentence ? thresholds.filler : thresholds.flood);
}

void RequiredLength::survey(Offset period) {
    for (; surveyed_ < period; ++surveyed_) {
        const Symbol symbol = history_.at(surveyed_);
        const Traits traits = rules_.alphabet == Alphabet::text ? traits_of(symbol) : trait::token;
        any_ |= traits;
        filled_ += (traits & trait::blank) == 0 ? 1 : 0;
        separators_ += (traits & trait::separator) != 0 ? 1 : 0;
        if (symbol < ascii_.size()) {
            ascii_[symbol] = true;
        }
        all_ignored_ = all_ignored_ && rules_.config.ignore_chars.find(symbol) != std::u32string::npos;
        columns_ += columns_of(traits);
        word_ += columns_ <= kWordColumns ? 1 : 0;
        if (rules_.alphabet == Alphabet::token_ids && id_count_ < ids_.size()) {
            const auto known = std::span(ids_).first(id_count_);
            if (std::find(known.begin(), known.end(), symbol) == known.end()) {
                ids_[id_count_++] = symbol;
            }
        }
    }
}

// Words, or a formula.
bool RequiredLength::says_something(Offset period) const {
    if (rules_.alphabet == Alphabet::token_ids) {
        return id_count_ > std::clamp(static_cast<std::size_t>(period / 4), kFewestIds, kFewIds);
    }
    constexpr Traits kFormula = trait::digit | trait::arithmetic;
    return (any_ & trait::letter) != 0 || (any_ & kFormula) == kFormula;
}

bool RequiredLength::has_any(std::string_view signs) const {
    return std::any_of(signs.begin(), signs.end(), [&](char sign) { return ascii_[static_cast<unsigned char>(sign)]; });
}

// JSON, markup, or a row of a table. Lists of words, equations and LaTeX have many separators too.
bool RequiredLength::is_record() const {
    const bool is_markup = has_any("<") && has_any("/");
    // Verse has commas and line breaks too, so a row with nothing but commas needs a number.
    const bool has_fields = has_any("|:") || (has_any(",") && (any_ & trait::digit) != 0);
    const bool is_row = has_any("\n'") && has_fields && !has_any("=\\");
    return separators_ * kFilledPerSeparator >= filled_ && (has_any("\"") || is_markup || is_row);
}

bool RequiredLength::repeats_one_word(Offset period) {
    for (Offset length = 1; length <= word_; ++length) {
        Offset& run = word_runs_[static_cast<std::size_t>(length)];
        if (run == 0) {
            run = length + history_.matches(length);
        }
        if (run >= period && period % length == 0) {
            return true;
        }
    }
    return false;
}

}  // namespace spinguard
