#include "counts.hpp"

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "../config.hpp"

namespace spinguard {
namespace {

// Distances in symbols. A word and its blank take about six.
constexpr Offset kNextWords = 18;
constexpr Offset kClause = 48;
constexpr Offset kSentence = 400;

// Schemas use a larger maxItems to mean "no limit".
constexpr std::int64_t kLargestLimit = 10'000;
// Records that are as long as a label or a name, in words.
constexpr double kShortRecord = 3.5;
// Without a word that makes it a count, such a number is a year.
constexpr Range<std::int64_t> kYears{1900, 2099};

void raise(double& length, double candidate) { length = std::max(length, candidate); }

bool is_quote(const Term& term) {
    constexpr std::u32string_view kQuotes = U"\"'\u00AB\u00BB\u2018\u2019\u201C\u201D\u201E";
    return term.role == Role::sign && kQuotes.find(term.hash) != std::u32string_view::npos;
}

bool ends_sentence(const Term& term) {
    return term.role == Role::sign && (traits_of(term.hash) & (trait::stop | trait::soft_stop)) != 0;
}

}  // namespace

struct Counts::Mention {
    std::span<const Term> line;
    std::ptrdiff_t index;

    [[nodiscard]] double value() const { return static_cast<double>(at(0).value); }

    // The term `step` places on. Beyond the line there are line breaks.
    [[nodiscard]] const Term& at(std::ptrdiff_t step) const {
        static constexpr Term kOutside{Role::line_break, '\n', 0, {0, 0}};
        const std::ptrdiff_t place = index + step;
        return place >= 0 && place < std::ssize(line) ? line[static_cast<std::size_t>(place)] : kOutside;
    }

    // Whether a word with this role stands in the same sentence, within so many symbols before or after the number.
    [[nodiscard]] bool has(Role role, Offset before, Offset after) const {
        return finds(role, -1, before) || finds(role, 1, after);
    }

    // The role of the word that the number counts, as in "100 times" and "100-word".
    [[nodiscard]] Role unit() const { return at(at(1).is('-') ? 2 : 1).role; }

    // "100 times", "x100", and "times 100" as some languages put it.
    [[nodiscard]] bool says_times() const {
        return unit() == Role::times || at(1).is(U'\u00D7') || at(-1).is(U'\u00D7') ||
               (at(-1).role == Role::times && !at(1).is_word());
    }

    // Part of a decimal, a time or a date.
    [[nodiscard]] bool is_fragment() const {
        const auto joins = [this](std::ptrdiff_t way) {
            const bool is_close =
                std::abs(at(2 * way).extent.start - at(0).extent.start) ==
                1 + (way > 0 ? at(0).extent.end - at(0).extent.start : at(-2).extent.end - at(-2).extent.start);
            return (at(way).is('.') || at(way).is(':') || at(way).is('/')) && at(2 * way).is_number() && is_close;
        };
        return joins(-1) || joins(1);
    }

    // Whether the sentence tells the model to write something itself.
    [[nodiscard]] bool is_ordered(Offset before, Offset after) const {
        return has(Role::produce, before, after) && !has(Role::program, kSentence, kClause);
    }

    // Whether it stands with a word in an instruction that a colon or a quote sets off from its text, and no word there
    // is in the lexicon. Then the word may well mean "times".
    [[nodiscard]] bool is_in_unknown_language() const {
        bool is_set_off = false;
        for (const std::ptrdiff_t way : {-1, 1}) {
            std::ptrdiff_t step = way;
            while (at(step).role == Role::word || at(step).is(',')) {
                step += way;
            }
            if (at(step).role != Role::sign && at(step).role != Role::line_break) {
                return false;
            }
            is_set_off = is_set_off || is_quote(at(step)) || (way > 0 && at(step).is(':'));
        }
        const bool is_word = at(1).is_word() && at(1).extent.end - at(1).extent.start > 1;
        return is_set_off && is_word && (at(0).value < kYears.least || at(0).value > kYears.most);
    }

private:
    [[nodiscard]] bool finds(Role role, std::ptrdiff_t way, Offset reach) const {
        for (std::ptrdiff_t step = way; at(step).role != Role::line_break; step += way) {
            const Term& term = at(step);
            const Offset distance =
                way > 0 ? term.extent.start - at(0).extent.end : at(0).extent.start - term.extent.end;
            // A stop before a closing quote ends only the quotation, and one among stops is an ellipsis.
            const bool is_boundary =
                ends_sentence(term) && at(step + 1).role != Role::sign && !ends_sentence(at(step - 1));
            if (distance > reach || is_boundary) {
                break;
            }
            if (term.role == role) {
                return true;
            }
        }
        return false;
    }
};

Counts::Counts(const Repetition& repetition, const Wording& wording)
    : repetition_(repetition), wording_(wording), counters_(repetition.counters()) {}

void Counts::read(std::span<const Term> line, bool has_wording) {
    if (line.empty() || line.front().role == Role::line_break) {
        return;
    }
    for (Mention mention{line, 0}; mention.index < std::ssize(line); ++mention.index) {
        if (mention.at(0).is_number()) {
            weigh(mention);
        }
    }
    raise(if_verbatim_, has_wording ? in_last_line_ : 0);
    raise(if_verbatim_, has_wording || last_line_has_wording_ ? in_this_line_ : 0);
    in_last_line_ = std::exchange(in_this_line_, 0);
    last_line_has_wording_ = has_wording;
}

void Counts::weigh(const Mention& mention) {
    if (!mention.is_fragment() && !weigh_bound(mention) && !weigh_dimensions(mention) && !weigh_range(mention) &&
        !is_repeated(mention)) {
        weigh_count(mention);
    }
}

// A number that is part of what the output repeats, as when it echoes the question, does not say how often.
bool Counts::is_repeated(const Mention& mention) const {
    const auto repeats = [&](std::ptrdiff_t first) {
        return wording_.repeats(mention.at(first), mention.at(first + 1));
    };
    const bool before = mention.at(-1).is_word();
    const bool after = mention.at(1).is_word();
    return (before || after) && (!before || repeats(-1)) && (!after || repeats(0));
}

// "minItems": 60 in a schema, and (...){60} or [...]{20,60} in a regex or a grammar.
bool Counts::weigh_bound(const Mention& mention) {
    std::ptrdiff_t key = -1;
    while (key > -4 && mention.at(key).role == Role::sign) {
        --key;
    }
    const Role role = mention.at(key).role;
    const std::ptrdiff_t brace = mention.at(-1).is(',') ? -3 : -1;
    const bool is_quantifier =
        mention.at(brace).is('{') && (mention.at(brace - 1).is(')') || mention.at(brace - 1).is(']'));
    const bool is_limit = role == Role::item_limit || (is_quantifier && brace == -3);
    if (is_limit && mention.at(0).value > kLargestLimit) {
        return true;
    }
    if (is_quantifier) {
        raise(mention.at(brace - 1).is(')') ? if_first_ : if_data_, mention.value() * repetition_.record);
    } else if (role == Role::item_bound || role == Role::item_limit) {
        raise(if_data_, mention.value() * repetition_.item);
    } else if (role == Role::size_bound) {
        raise(always_, mention.value());
    }
    return is_quantifier || is_limit || role == Role::item_bound || role == Role::size_bound;
}

// "70 by 70", "70x70". The output's record may be a row or, in a wide grid, a cell.
bool Counts::weigh_dimensions(const Mention& mention) {
    const auto is_by = [&](std::ptrdiff_t way) {
        const Term& link = mention.at(way);
        const bool links = link.role == Role::by || link.role == Role::times || link.is(U'\u00D7') || link.is('*');
        return links && mention.at(2 * way).is_number();
    };
    if (is_by(1) && mention.is_ordered(kSentence, kClause)) {
        const auto other = static_cast<double>(mention.at(2).value);
        const double shorter = std::min(mention.value(), other);
        const bool has_separators = 2 * repetition_.cell < std::max(repetition_.record, shorter) + 1;
        const double cell = has_separators ? repetition_.cell : 1;
        raise(if_data_, std::max(mention.value() * other * cell, shorter * repetition_.record));
    }
    return is_by(1) || is_by(-1);
}

// Two numbers with a few words between, in any language, if a counter in the output set out from one of them.
bool Counts::weigh_range(const Mention& mention) {
    constexpr std::ptrdiff_t kLongestLink = 3;
    bool is_range = false;
    for (const std::ptrdiff_t way : {-1, 1}) {
        std::ptrdiff_t step = way;
        while (std::abs(step) <= kLongestLink && !mention.at(step).is_number() && !mention.at(step).is(',')) {
            step += way;
        }
        if (!mention.at(step).is_number() || step == way) {
            continue;
        }
        const auto [least, most] = std::minmax(mention.at(0).value, mention.at(step).value);
        const bool is_asked =
            least <= 1 ? !mention.has(Role::program, kSentence, kClause) : mention.is_ordered(kSentence, kClause);
        for (const auto [value, stride] : counters_) {
            const double records = static_cast<double>(most - least) / static_cast<double>(std::abs(stride));
            const bool has_set_out = stride > 0 ? value >= least : value <= most;
            if (is_asked && has_set_out && most - least > 1) {
                is_range = true;
                const bool is_within = least <= value && value <= most;
                const bool is_plain = mention.is_ordered(kSentence, kClause) || repetition_.words <= kShortRecord;
                raise(is_plain ? always_ : if_worded_, is_within ? (records + 1) * repetition_.item : 0);
            }
        }
    }
    return is_range;
}

void Counts::weigh_count(const Mention& mention) {
    const Role unit = mention.unit();
    if (unit == Role::measure || mention.at(1).is('%')) {
        return;
    }
    if (unit == Role::characters) {
        raise(if_data_, mention.is_ordered(kSentence, kClause) ? mention.value() : 0);
        return;
    }
    const bool is_times = mention.says_times();
    const bool has_unit = is_times || mention.has(Role::records, 0, 2 * kNextWords);
    const bool is_counted = std::any_of(counters_.begin(), counters_.end(),
                                        [&](const Counter& counter) { return counter.value <= mention.at(0).value; });
    const bool is_ordered = has_unit     ? mention.is_ordered(kSentence, kSentence)
                            : is_counted ? mention.is_ordered(kClause, kNextWords)
                                         : mention.is_ordered(kNextWords, 0) && mention.at(1).is_word();
    const double length = mention.value() * (is_times ? repetition_.record : repetition_.item);
    if (is_ordered) {
        raise(if_worded_, length);
        raise(is_counted && repetition_.words <= kShortRecord ? always_ : if_data_, length);
        raise(if_first_, is_times || mention.has(Role::same, kClause, kClause) ? length : 0);
    } else if (has_unit || mention.is_in_unknown_language()) {
        raise(in_this_line_, length);
    }
}

double Counts::length() const {
    constexpr double kMost = 0.5;
    constexpr double kAll = 0.9;
    const double share = wording_.share();
    return std::max({always_, repetition_.opens_the_answer() ? if_first_ : 0, repetition_.is_data() ? if_data_ : 0,
                     share >= kMost ? if_worded_ : 0, share >= kAll ? if_verbatim_ : 0});
}

}  // namespace spinguard
