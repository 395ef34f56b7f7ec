#include "repetition.hpp"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <functional>
#include <iterator>
#include <limits>
#include <numeric>
#include <optional>
#include <string_view>

#include "../text/fold.hpp"
#include "tally.hpp"

namespace spinguard {
namespace {

constexpr double kWholeShare = 255;
// Two tables have the same signs, and are told apart by their words.
constexpr double kWordWeight = 4;
// As in a grid of "x" and "o". The first word and the last may be cut short.
constexpr Offset kGridWords = 4;
// Records differ in length, so the latest ones may be this much shorter than those before.
constexpr double kEarlierRecords = 0.85;

// The mean distance between a term's latest places if it comes once a record up to the end of the text, or else 0.
// A term that comes at random keeps a loose pace for a few gaps by chance, so few gaps must be nearly equal.
double steady_gap(std::span<const Offset> places, Offset end) {
    constexpr std::size_t kMostGaps = 16;
    constexpr std::size_t kManyGaps = 8;
    constexpr double kLoose = 0.45;
    constexpr double kTight = 0.02;
    const std::size_t gaps = std::min(places.size() - 1, kMostGaps);
    if (gaps < 2) {
        return 0;
    }
    const auto latest = places.last(gaps + 1);
    const double mean = static_cast<double>(latest.back() - latest.front()) / static_cast<double>(gaps);
    const double tolerance = (gaps >= kManyGaps ? kLoose : kTight) * mean;
    for (std::size_t i = 0; i < gaps; ++i) {
        if (std::abs(static_cast<double>(latest[i + 1] - latest[i]) - mean) > tolerance + 1) {
            return 0;
        }
    }
    return static_cast<double>(end - latest.back()) <= 2 * (mean + 1) ? mean : 0;
}

// A record is as long as the widest steady gap: a row of a grid, and not one of its cells.
double record_length(const std::vector<Term>& terms, Offset size, Offset period) {
    Tally tally(terms.size());
    std::vector<std::vector<Offset>> places;
    for (const Term& term : terms) {
        const std::size_t index = tally.add_to_output(term.hash);
        (index < places.size() ? places[index] : places.emplace_back()).push_back(term.extent.start);
    }
    double longest = 0;
    for (const std::vector<Offset>& offsets : places) {
        const auto in_last_copy = offsets.end() - std::lower_bound(offsets.begin(), offsets.end(), size - period);
        if (in_last_copy == 1) {
            return static_cast<double>(period);
        }
        longest = std::max(longest, steady_gap(offsets, size));
    }
    return longest > 0 ? longest : static_cast<double>(period);
}

// How many JSON objects, or else rows of a table, one copy of an exact unit holds. The copy may begin anywhere.
Offset items_in(Symbols unit) {
    Offset depth = 0;
    Offset least = std::numeric_limits<Offset>::max();
    Offset objects = 0;
    for (const Symbol symbol : unit) {
        depth += symbol == '{' || symbol == '[' ? 1 : 0;
        if (symbol == '}' || symbol == ']') {
            objects = --depth < least ? 0 : objects;
            least = std::min(least, depth);
            objects += depth == least && symbol == '}' ? 1 : 0;
        }
    }
    const auto count = [unit](Symbol symbol) { return std::count(unit.begin(), unit.end(), symbol); };
    const bool is_table = count('{') == 0 && count(',') + count('|') >= 2 * count('\n') && count(':') == 0;
    return std::max<Offset>(is_table ? count('\n') : objects, 1);
}

double cell_length(Symbols text) {
    Offset cells = 0;
    bool in_cell = false;
    for (const Symbol symbol : text) {
        const bool is_value = !is_blank(symbol) && symbol != ',' && symbol != '|' && symbol != '&';
        cells += is_value && !in_cell ? 1 : 0;
        in_cell = is_value;
    }
    return static_cast<double>(text.size()) / static_cast<double>(std::max<Offset>(cells, 1));
}

// Prose has signs too, but not brackets, quotes or bars this often, nor commas without a blank after them.
bool has_structure(Symbols text, Offset words, std::u32string_view other_signs) {
    constexpr Offset kWordsPerSign = 3;
    Offset signs = 0;
    for (std::size_t i = 0; i + 1 < text.size(); ++i) {
        const bool is_separator = (text[i] == ',' || text[i] == '(') && !is_blank(text[i + 1]);
        const bool is_key = text[i] == ':' || (text[i] == '\'' && (traits_of(text[i + 1]) & trait::letter) == 0);
        signs += is_separator || is_key || other_signs.find(text[i]) != std::u32string_view::npos ? 1 : 0;
    }
    return signs * kWordsPerSign >= words;
}

bool ends_sentence(Symbol symbol, Symbol next) {
    const Traits stops = is_blank(next) ? trait::stop | trait::soft_stop : trait::stop;
    return (traits_of(symbol) & stops) != 0 && !is_blank(symbol);
}

// TeX has braces too: "\frac", "x^2", "x_{1}".
bool starts_formula(Symbol symbol, Symbol next) {
    return symbol == '^' || (symbol == '_' && next == '{') ||
           (symbol == '\\' && (next == 'f' || next == 'c' || next == '('));
}

Offset different_words(const std::vector<Term>& terms) {
    std::bitset<256> seen;
    for (const Term& term : terms) {
        seen[term.hash % seen.size()] = seen[term.hash % seen.size()] || term.is_word();
    }
    return static_cast<Offset>(seen.count());
}

// Follows the last of `numbers` back by one step after another, each time to one of the `reach` numbers before.
std::optional<Counter> follow_counter(std::span<const Term> numbers, std::int64_t step, std::ptrdiff_t reach) {
    constexpr int kLeastSteps = 5;
    auto place = numbers.rbegin();
    int steps = 0;
    for (;; ++steps) {
        const auto limit = place + std::min(reach + 1, numbers.rend() - place);
        const auto next =
            std::find_if(place + 1, limit, [&](const Term& one) { return one.value == place->value - step; });
        if (next == limit) {
            break;
        }
        place = next;
    }
    if (steps < kLeastSteps) {
        return std::nullopt;
    }
    const auto span = static_cast<double>(numbers.back().extent.start - place->extent.start);
    return Counter{.value = numbers.back().value, .step = step, .spacing = span / steps};
}

// Those of the last few records, the latest first.
std::vector<Counter> find_counters(const std::vector<Term>& terms, Offset size) {
    constexpr std::ptrdiff_t kNumbersPerRecord = 24;
    std::vector<Term> numbers;
    std::copy_if(terms.begin(), terms.end(), std::back_inserter(numbers), [size](const Term& term) {
        return term.is_number() && term.extent.end < size;  // The last one may be cut short.
    });
    std::vector<Counter> found;
    for (std::span<const Term> rest(numbers);
         !rest.empty() && std::ssize(numbers) - std::ssize(rest) < kNumbersPerRecord;
         rest = rest.first(rest.size() - 1)) {
        for (std::ptrdiff_t back = 1; back <= kNumbersPerRecord && back < std::ssize(rest); ++back) {
            const std::int64_t step = rest.back().value - rest.rbegin()[back].value;
            if (const auto counter = step == 0 ? std::nullopt : follow_counter(rest, step, back + 2)) {
                found.push_back(*counter);
                break;
            }
        }
    }
    return found;
}

// Where records differ too much in length to keep a pace: the mean distance of the widest separator.
double mean_record(Symbols text) {
    constexpr Offset kLeastRecords = 4;
    for (const std::u32string_view separator : {U"\n\n", U"{", U"\n", U",", U"\uFF0C", U"\u3001"}) {
        Offset count = 0;
        for (auto place = text.begin();
             (place = std::search(place, text.end(), separator.begin(), separator.end())) != text.end(); ++place) {
            ++count;
        }
        if (count >= kLeastRecords) {
            return static_cast<double>(text.size()) / static_cast<double>(count);
        }
    }
    return 0;
}

}  // namespace

Signature::Signature(const std::vector<Term>& terms) {
    std::array<double, std::tuple_size_v<decltype(shares_)>> shares{};
    shares.front() = terms.empty() ? 1 : 0;
    for (const Term& term : terms) {
        shares.at(join_hash(0, term.hash) % shares.size()) += term.is_word() ? kWordWeight : 1;
    }
    const double scale = kWholeShare / std::accumulate(shares.begin(), shares.end(), 0.0);
    std::transform(shares.begin(), shares.end(), shares_.begin(),
                   [scale](double share) { return static_cast<std::uint8_t>(std::lround(share * scale)); });
}

double Signature::overlap(const Signature& other) const {
    const auto least = [](int a, int b) { return std::min(a, b); };
    return std::inner_product(shares_.begin(), shares_.end(), other.shares_.begin(), 0, std::plus(), least) /
           kWholeShare;
}

Repetition::Repetition(const Detection& detection, Symbols recent, Alphabet alphabet)
    : text(recent), start(detection.start), end(detection.end) {
    if (alphabet == Alphabet::token_ids) {
        for (Offset i = 0; i < std::ssize(text); ++i) {
            terms.push_back({Role::word, text[i], 0, {i, i + 1}});
        }
    } else {
        terms = Lexer(Grouping::none).split(text);
    }
    signature = Signature(terms);
    const Offset period = detection.period.value_or(0);
    record = record_length(terms, std::ssize(text), period);
    counters = find_counters(terms, std::ssize(text));
    record = counters.empty() ? record : std::max(record, counters.front().spacing);
    vocabulary = different_words(terms);
    record = record == 0 && vocabulary <= kFewWords ? mean_record(text) : record;
    const bool is_whole_unit = period > 0 && record == static_cast<double>(period);
    item = is_whole_unit ? record / static_cast<double>(items_in(text.last(static_cast<std::size_t>(period)))) : record;
    cell = cell_length(text);
    // Two letters that stand alone say about as much as a word.
    Offset letters_alone = 0;
    Offset all_words = 0;
    for (const Term& term : terms) {
        all_words += term.is_word() ? 1 : 0;
        letters_alone += term.is_word() && (traits_of(text[term.extent.start]) & trait::wide) != 0 ? 1 : 0;
    }
    all_words -= letters_alone / 2;
    const double records = static_cast<double>(text.size()) / std::max(record, 1.0);
    words = static_cast<double>(all_words) / records;
    lines = static_cast<double>(std::count(text.begin(), text.end(), '\n')) / records;
    objects = static_cast<double>(std::count(text.begin(), text.end(), '}')) / records;
    has_stop = std::adjacent_find(text.begin(), text.end(), ends_sentence) != text.end();
    // Among sentences, quotes are speech.
    has_fields = all_words > 0 && has_structure(text, all_words, has_stop ? U"{}[]<>|\t" : U"{}[]<>|\t\"");
    is_structured = has_fields || has_structure(text, all_words, has_stop ? U"{}[]<>|\t=;_" : U"{}[]<>|\t=;_\"\\");
    is_formula = std::adjacent_find(text.begin(), text.end(), starts_formula) != text.end();
    if (2 * cell > record) {
        width = words <= 1 ? record - 1 : 0;
    } else if (all_words == 0 || (vocabulary <= kGridWords && 2 * words * cell > record)) {
        width = record / cell;
    }
}

// The judge's evidence begins some way into a repetition, but a counter tells how long it has gone on.
bool Repetition::opens_the_answer() const {
    constexpr Offset kIntroduction = 400;
    return start <= kIntroduction || std::any_of(counters.begin(), counters.end(), [this](const Counter& counter) {
               const double length = static_cast<double>(counter.value) * counter.spacing;
               return counter.step == 1 && length >= kEarlierRecords * static_cast<double>(end - kIntroduction);
           });
}

const Counter* Repetition::numbering(Origin origin) const {
    constexpr double kTolerance = 1.3;
    const auto found = std::find_if(counters.begin(), counters.end(), [&](const Counter& counter) {
        const double length = static_cast<double>(counter.value - origin.number) * counter.spacing;
        const double share = length / static_cast<double>(end - origin.place);
        return counter.step == 1 && share <= kTolerance && share * kTolerance >= 1;
    });
    return found == counters.end() ? nullptr : &*found;
}

bool Repetition::is_label(const Counter& counter) const {
    constexpr double kMostNumbers = 2.5;
    const auto numbers = std::count_if(terms.begin(), terms.end(), std::mem_fn(&Term::is_number));
    return words <= kLabelWords &&
           static_cast<double>(numbers) * counter.spacing <= kMostNumbers * static_cast<double>(text.size());
}

bool Repetition::numbers_each_line(const Counter& counter) const {
    const double steps = static_cast<double>(text.size()) / counter.spacing;
    return std::abs(static_cast<double>(std::count(text.begin(), text.end(), '\n')) - steps) <= 2;
}

}  // namespace spinguard
