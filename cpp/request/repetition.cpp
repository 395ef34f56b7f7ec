#include "repetition.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <string_view>
#include <unordered_map>

#include "../text/fold.hpp"

namespace spinguard {
namespace {

constexpr double kWholeShare = 255;

// The mean distance between a term's latest places if it comes once a record up to the end of the text, or else 0.
// A term that comes at random keeps a loose pace for a few gaps by chance, so few gaps must be nearly equal.
double steady_gap(const std::vector<Offset>& places, Offset end) {
    constexpr std::size_t kMostGaps = 16;
    constexpr std::size_t kManyGaps = 8;
    constexpr double kLoose = 0.45;
    constexpr double kTight = 0.02;
    const std::size_t gaps = std::min(places.size() - 1, kMostGaps);
    if (gaps < 2) {
        return 0;
    }
    const auto latest = std::span(places).last(gaps + 1);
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
    std::unordered_map<std::uint32_t, std::vector<Offset>> places;
    for (const Term& term : terms) {
        places[term.hash].push_back(term.extent.start);
    }
    double longest = 0;
    for (const auto& [hash, offsets] : places) {
        const double gap = steady_gap(offsets, size);
        const auto in_last_copy = offsets.end() - std::lower_bound(offsets.begin(), offsets.end(), size - period);
        if (in_last_copy == 1) {
            return static_cast<double>(period);
        }
        longest = std::max(longest, gap);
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
bool has_structure(Symbols text, Offset words) {
    constexpr Offset kWordsPerSign = 3;
    constexpr std::u32string_view kSigns = U"{}[]<>\"|=;\t_";
    Offset signs = 0;
    for (std::size_t i = 0; i + 1 < text.size(); ++i) {
        const bool is_separator = (text[i] == ',' || text[i] == '(') && !is_blank(text[i + 1]);
        const bool is_key = text[i] == ':' || (text[i] == '\'' && (traits_of(text[i + 1]) & trait::letter) == 0);
        signs += is_separator || is_key || kSigns.find(text[i]) != std::u32string_view::npos ? 1 : 0;
    }
    return signs * kWordsPerSign >= words;
}

// How often a step can be taken back from the last of `numbers`, each time to one of the `reach` numbers before.
int steps_back(std::span<const std::int64_t> numbers, std::int64_t step, std::ptrdiff_t reach, int most) {
    auto place = numbers.rbegin();
    int steps = 0;
    for (; steps < most; ++steps) {
        const auto limit = place + std::min(reach + 1, numbers.rend() - place);
        place = std::find(place + 1, limit, *place - step);
        if (place == limit) {
            break;
        }
    }
    return steps;
}

}  // namespace

Signature::Signature(const std::vector<Term>& terms) {
    std::array<double, std::tuple_size_v<decltype(shares_)>> shares{};
    for (const Term& term : terms) {
        shares.at(join_hash(0, term.hash) % shares.size()) += kWholeShare / static_cast<double>(terms.size());
    }
    shares.front() += terms.empty() ? kWholeShare : 0;
    std::transform(shares.begin(), shares.end(), shares_.begin(),
                   [](double share) { return static_cast<std::uint8_t>(std::lround(share)); });
}

double Signature::overlap(const Signature& other) const {
    const auto least = [](int a, int b) { return std::min(a, b); };
    return std::inner_product(shares_.begin(), shares_.end(), other.shares_.begin(), 0, std::plus(), least) /
           kWholeShare;
}

Repetition::Repetition(const Detection& detection, Symbols recent, Alphabet alphabet)
    : text(recent), start(detection.start) {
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
    words = static_cast<double>(all_words) * std::max(record, 1.0) / static_cast<double>(text.size());
    is_structured = has_structure(text, all_words);
}

std::vector<Counter> Repetition::counters() const {
    constexpr std::ptrdiff_t kNumbersPerRecord = 24;
    constexpr int kLeastSteps = 5;
    std::vector<std::int64_t> numbers;
    for (const Term& term : terms) {
        if (term.is_number() && term.extent.end < std::ssize(text)) {  // The last one may be cut short.
            numbers.push_back(term.value);
        }
    }
    std::vector<Counter> found;
    for (std::span rest(numbers); !rest.empty() && std::ssize(numbers) - std::ssize(rest) < kNumbersPerRecord;
         rest = rest.first(rest.size() - 1)) {
        for (std::ptrdiff_t back = 1; back <= kNumbersPerRecord && back < std::ssize(rest); ++back) {
            const std::int64_t step = rest.back() - rest.rbegin()[back];
            if (step != 0 && steps_back(rest, step, back + 2, kLeastSteps) == kLeastSteps) {
                found.push_back({.value = rest.back(), .step = step});
                break;
            }
        }
    }
    return found;
}

}  // namespace spinguard
