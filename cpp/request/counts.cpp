#include "counts.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace spinguard {
namespace {

using reach::kClause;
using reach::kNextWords;
using reach::kSentence;

// An instruction stands within so many symbols of the prompt's start or end. What lies between is material.
constexpr Offset kInstruction = 600;
// Schemas use a larger maxItems to mean "no limit".
constexpr std::int64_t kLargestLimit = 10'000;
// Nobody asks for more copies than this of a text that is repetitive in itself.
constexpr double kFewCopies = 12;
// A share of the words that the output repeats.
constexpr double kMostWords = 0.5;

void raise(double& length, double candidate) { length = std::max(length, candidate); }

// The less else speaks for a count, the nearer its verb must stand.
bool is_order(const Mention& mention, bool has_unit, bool is_counted) {
    if (has_unit) {
        return mention.is_ordered(kSentence, kSentence);
    }
    return is_counted ? mention.is_ordered(kClause, kNextWords)
                      : mention.is_ordered(kNextWords, 0) && mention.at(1).is_word();
}

// Another number, "each", "per", "a day" or "at least" may stand for more records than the count does.
bool is_plain_order(const Mention& mention, std::span<const Term> line) {
    const auto widens = [&](const Term& term) {
        const bool is_other_number = term.is_number() && term.value > 1 && term.value != mention.at(0).value;
        return is_other_number || term.is('+') || term.role == Role::each || term.role == Role::by ||
               term.role == Role::measure || term.role == Role::least || term.role == Role::times;
    };
    return mention.has(Role::records, 0, kNextWords) && mention.is_ordered(kNextWords, kNextWords) &&
           std::none_of(line.begin(), line.end(), widens);
}

}  // namespace

void Counts::read(std::span<const Term> line, bool has_wording) {
    if (line.empty() || line.front().role == Role::line_break) {
        return;
    }
    is_known_language_ =
        std::any_of(line.begin(), line.end(), [](const Term& term) { return term.role == Role::common; });
    ends_with_order_ = ends_with_order_ && line.front().is('<');  // A chat template's own tags may follow.
    bool has_bound = false;
    for (std::span rest = line; !rest.empty();) {
        const Sentence sentence(rest);
        rest = rest.subspan(sentence.terms().size());
        for (Mention mention{sentence, 0}; mention.index < std::ssize(sentence.terms()); ++mention.index) {
            if (!mention.at(0).is_number() || mention.at(0).is_fragment) {
                continue;
            }
            if (weigh_bound(mention)) {
                has_bound = true;
            } else if (!sentence.is_data() && !weigh_width(mention) && !weigh_dimensions(mention) &&
                       !weigh_range(mention) && !is_repeated(mention)) {
                weigh_count(mention);
                ends_with_order_ = ends_with_order_ || is_plain_order(mention, line);
            }
        }
    }
    const Extent extent{place_, place_ + (has_bound ? 0 : line.back().extent.end)};
    if (has_wording || last_line_has_wording_) {
        if_verbatim_.raise(extent, std::max(in_this_line_, has_wording ? in_last_line_ : 0));
    }
    place_ = extent.end;
    in_last_line_ = std::exchange(in_this_line_, 0);
    last_line_has_wording_ = has_wording;
}

void Counts::Guess::raise(Extent place, double length) {
    if (place.start <= kInstruction) {
        early_ = std::max(early_, length);
    } else if (length > 0 && (length >= late_ || place.end - late_end_ > kInstruction / 2)) {
        late_ = length;
        late_end_ = place.end;
    }
}

double Counts::Guess::length(Offset prompt_size) const {
    return std::max(early_, prompt_size - late_end_ <= kInstruction ? late_ : 0);
}

void Counts::guess(const Mention& mention, double length) {
    const Offset place = place_ + mention.at(0).extent.start;
    guess_.raise({place, place}, length);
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
        // Where a record is a whole inner array, a multiple of its size counts the objects in it.
        const std::int64_t inner = std::llround(repetition_.objects);
        const bool counts_inner = repetition_.objects > kFewCopies && mention.at(0).value % inner == 0;
        raise(if_data_, mention.value() * (counts_inner ? repetition_.record / repetition_.objects : repetition_.item));
    } else if (role == Role::size_bound) {
        raise(always_, mention.value());
    }
    return is_quantifier || is_limit || role == Role::item_bound || role == Role::size_bound;
}

// A number that is the width of the output's rows. Their count is the nearest number, or else the grid is square.
bool Counts::weigh_width(const Mention& mention) {
    constexpr double kNarrowest = 8;
    constexpr double kBrackets = 2.5;  // They may be taken for cells.
    constexpr std::ptrdiff_t kLongestLink = 8;
    if (repetition_.width < kNarrowest || std::abs(mention.value() - repetition_.width) > kBrackets) {
        return false;
    }
    double rows = 0;
    for (std::ptrdiff_t step = 1; step <= kLongestLink && rows < kNarrowest; ++step) {
        for (const Term& term : {mention.at(-step), mention.at(step)}) {
            raise(rows, term.is_number() ? static_cast<double>(term.value) : 0);
        }
    }
    const double length = (rows < kNarrowest ? mention.value() : rows) * repetition_.record;
    guess(mention, length);
    raise(always_, mention.is_ordered(kSentence, kClause) ? length : 0);
    return true;
}

// "70 by 70", "70x70". The output's record may be a row or, in a wide grid, a cell.
bool Counts::weigh_dimensions(const Mention& mention) {
    const auto other_side = [&](std::ptrdiff_t way) -> double {
        const std::ptrdiff_t half = mention.at(way).is('-') ? 2 * way : way;
        const Term& link = mention.at(half);
        const bool links = link.role == Role::by || link.role == Role::times || link.is(U'\u00D7') || link.is('*');
        return links && mention.at(2 * half).is_number() ? static_cast<double>(mention.at(2 * half).value) : 0;
    };
    const double before = other_side(-1);
    const double after = other_side(1);
    const bool is_grid = repetition_.width > 0 || repetition_.words <= 1 || repetition_.has_fields;
    if (after > 0 && is_grid && mention.is_ordered(kSentence, kClause)) {
        const double shorter = std::min(mention.value(), after);
        const bool has_separators = 2 * repetition_.cell < std::max(repetition_.record, shorter) + 1;
        const double cells = std::max(before, 1.0) * mention.value() * after;
        raise(if_data_, std::max(cells * (has_separators ? repetition_.cell : 1), shorter * repetition_.record));
    }
    return before > 0 || after > 0;
}

// Two numbers with a few words between, if a counter in the output can have set out from the first towards the second.
bool Counts::weigh_range(const Mention& mention) {
    constexpr std::ptrdiff_t kLongestLink = 8;
    constexpr std::ptrdiff_t kPlainLink = 3;
    bool is_range = false;
    for (const std::ptrdiff_t way : {-1, 1}) {
        const std::ptrdiff_t link = mention.next_number(way, repetition_.words == 0 ? kLongestLink : kPlainLink);
        const std::int64_t from = mention.at(std::min<std::ptrdiff_t>(link, 0)).value;
        const std::int64_t to = mention.at(std::max<std::ptrdiff_t>(link, 0)).value;
        for (const Counter& counter : repetition_.counters) {
            const double taken = static_cast<double>(counter.value - from) / static_cast<double>(counter.step);
            const double all = static_cast<double>(to - from) / static_cast<double>(counter.step);
            // Earlier records were shorter, with their smaller numbers.
            if (all < 2 || taken < 0 || taken * counter.spacing > 2 * static_cast<double>(repetition_.end)) {
                continue;
            }
            is_range = true;
            const double length = taken <= all ? (all + 1) * counter.spacing : 0;
            raise(mention.is_ordered(kSentence, kClause) ? always_ : if_worded_, length);
            guess(mention, repetition_.is_list() ? length : 0);
        }
    }
    return is_range && !mention.says_times();
}

void Counts::weigh_count(const Mention& mention) {
    const Role unit = mention.unit();
    if (unit == Role::measure || mention.at(1).is('%') || mention.at(-1).is('$')) {
        return;
    }
    if (unit == Role::characters) {
        raise(if_data_, mention.is_ordered(kSentence, kClause) ? mention.value() : 0);
        return;
    }
    const Sentence& sentence = mention.sentence;
    const bool is_times = mention.says_times();
    const bool has_unit = is_times || mention.has(Role::records, 0, 2 * kNextWords);
    const auto counter = std::find_if(repetition_.counters.begin(), repetition_.counters.end(),
                                      [&](const Counter& one) { return one.value <= mention.at(0).value; });
    const bool is_counted = counter != repetition_.counters.end();
    double length = mention.value() * (is_times ? repetition_.record : repetition_.item);
    if (is_counted && repetition_.words == 0 && !has_unit) {  // "The first 500 odd numbers", but "by fives to 500".
        length = mention.value() * counter->spacing;
        length /= mention.at(1).is_word() ? 1 : static_cast<double>(std::abs(counter->step));
    }

    const bool is_records = is_counted ? repetition_.is_list() : repetition_.has_fields;
    if (is_order(mention, has_unit, is_counted)) {
        weigh_order(mention, length, has_unit, is_records);
    }
    // Where the language is known, a sentence without any sign of an order is material.
    const bool may_be_order = !is_known_language_ || sentence.has(Role::produce) || mention.is_set_off();
    raise(in_this_line_, has_unit || (may_be_order && mention.is_likely_count()) ? length : 0);
    const bool is_plain_counting = is_counted && repetition_.words == 0 && repetition_.opens_the_answer();
    // There, equal records are not asked for by an amount ("under 5000.") or a large figure in passing ("4000 litres").
    const bool may_count = !is_known_language_ || is_counted || sentence.has(Role::records) ||
                           (mention.at(1).is_word() && (may_be_order || mention.is_small()));
    if (is_records && may_count && sentence.is_prose() && !mention.at(1).is(':') &&
        (mention.is_likely_count() || is_plain_counting) && (is_counted || !sentence.has(Role::compute))) {
        guess(mention, length);
    }
}

void Counts::weigh_order(const Mention& mention, double length, bool has_unit, bool is_records) {
    const bool is_times = mention.says_times();
    raise(if_worded_, length);
    raise(always_, is_records || repetition_.words == 0 ? length : 0);
    raise(if_data_, has_unit ? length : 0);
    raise(if_first_, is_times || mention.has(Role::same, kClause, kClause) ? length : 0);
    const bool multiplies = is_times || (has_unit && mention.sentence.has(Role::each));
    raise(copies_, multiplies && mention.value() <= kFewCopies ? mention.value() : 0);
}

double Counts::length() const {
    return std::max({always_, repetition_.opens_the_answer() ? if_first_ : 0, repetition_.is_data() ? if_data_ : 0,
                     wording_.share() >= kMostWords ? if_worded_ : 0});
}

double Counts::guessed_length() const {
    constexpr double kAllWords = 0.9;
    // A record may add a word, as "Line 7" does, and its first word may follow its last.
    constexpr double kOwnWords = 2;
    const double verbatim = std::clamp(1 - (kOwnWords / std::max(repetition_.words, 1.0)), kMostWords, kAllWords);
    const bool is_answer = repetition_.opens_the_answer() && !repetition_.is_formula;
    return std::max(is_answer ? guess_.length(place_) : 0,
                    wording_.share() >= verbatim ? if_verbatim_.length(place_) : 0);
}

}  // namespace spinguard
