#include "breaks.hpp"

#include <algorithm>
#include <optional>
#include <string_view>

#include "../text/fold.hpp"

namespace spinguard {
namespace {

// How far a cut moves, in symbols, to reach the start of a sentence, and failing that of a word.
constexpr Offset kLongestSentence = 300;
constexpr Offset kLongestWord = 64;
// From a stop to the next sentence: quotes, brackets and blanks.
constexpr Offset kLongestGap = 4;

using IsBreak = bool (*)(Symbols, Offset);

Symbol at(Symbols text, Offset place) { return text[static_cast<std::size_t>(place)]; }
bool has(Symbol symbol, Traits traits) { return (traits_of(symbol) & traits) != 0; }
bool is_among(Symbol symbol, std::u32string_view signs) { return signs.find(symbol) != std::u32string_view::npos; }
bool is_in_word(Symbol symbol) { return has(symbol, trait::letter | trait::digit); }
bool is_closing(Symbol symbol) { return is_among(symbol, U"\"')]*\u2019\u201D\u00BB\u300D\u300F\uFF09"); }

// Accents, Thai vowels and tones, joiners, variation selectors and skin tones.
bool clings_to_previous(Symbol symbol) {
    const auto within = [symbol](Symbol first, Symbol last) { return first <= symbol && symbol <= last; };
    return within(0x300, 0x36F) || within(0xE30, 0xE3A) || within(0xE47, 0xE4E) || symbol == 0x200D ||
           within(0xFE00, 0xFE0F) || within(0x1F3FB, 0x1F3FF);
}

// The first break from `from` on towards `to`, both included.
std::optional<Offset> find_break(Symbols text, Offset from, Offset to, IsBreak is_break) {
    const Offset step = to < from ? -1 : 1;
    for (Offset place = from; place != to + step; place += step) {
        if (is_break(text, place)) {
            return place;
        }
    }
    return std::nullopt;
}

// The start of the sentence, or else of the word, that `place` lies in, but nothing before `least`.
Offset break_before(Symbols text, Offset place, Offset least) {
    const auto sentence = find_break(text, place, std::max(place - kLongestSentence, least), is_sentence_break);
    return sentence ? *sentence
                    : find_break(text, place, std::max(place - kLongestWord, least), is_word_break).value_or(place);
}

// Whether the stop at `place` belongs to a number that opens a line.
bool numbers_an_item(Symbols text, Offset place) {
    const Offset least = std::max<Offset>(place - kLongestWord, 0);
    Offset start = place;
    while (start > least && (at(text, start - 1) == ' ' || has(at(text, start - 1), trait::digit))) {
        --start;
    }
    return start < place && (start == 0 || at(text, start - 1) == '\n');
}

bool starts_word(Symbols text, Offset place) { return is_blank(at(text, place - 1)) && !is_blank(at(text, place)); }

bool is_exact(Symbols text, const Detection& loop) {
    const Offset period = loop.period.value_or(0);
    return period > 0 && loop.start + period <= loop.end &&
           std::equal(text.begin() + loop.start + period, text.begin() + loop.end, text.begin() + loop.start);
}

}  // namespace

bool is_sentence_break(Symbols text, Offset place) {
    if (place == 0 || at(text, place - 1) == '\n') {
        return true;
    }
    if (place < std::ssize(text) && (has(at(text, place), trait::blank | trait::stop) || is_closing(at(text, place)))) {
        return false;
    }
    Offset stop = place - 1;
    while (stop > std::max<Offset>(place - kLongestGap, 0) && (at(text, stop) == ' ' || is_closing(at(text, stop)))) {
        --stop;
    }
    return has(at(text, stop), trait::stop) ||
           (has(at(text, stop), trait::soft_stop) && at(text, place - 1) == ' ' && !numbers_an_item(text, stop));
}

bool is_word_break(Symbols text, Offset place) {
    if (place == 0 || place == std::ssize(text)) {
        return true;
    }
    const Symbol before = at(text, place - 1);
    const Symbol after = at(text, place);
    const auto continues = [](Symbol symbol) { return is_in_word(symbol) || is_among(symbol, U"'_\u2019"); };
    const bool is_ideograph = has(after, trait::wide) && (after < 0xAC00 || after > 0xD7FF);
    return !clings_to_previous(after) && before != 0x200D && (is_ideograph || !continues(before) || !continues(after));
}

Offset end_before_repeats(Symbols text, const Detection& loop) {
    const Offset size = std::ssize(text);
    const Offset period = loop.kind == Kind::periodic ? loop.period.value_or(0) : 0;
    const Offset loop_start = loop.start + std::min(period, loop.end - loop.start);
    if (loop_start >= size) {
        return size;
    }
    if (period == 0) {
        // The stop and the line break before the repeats are often part of them. They must not take the first copy
        // along.
        const auto rest = text.begin() + loop_start;
        const auto word = std::find_if(rest, rest + std::min(kLongestGap, size - loop_start), is_in_word);
        return break_before(text, word - text.begin(), 0);
    }
    // A run begins wherever the text before it happens to match, so its first copy ends at no break in particular.
    const Offset last = std::min(loop_start + period, size) - 1;
    for (const IsBreak is_break : {is_sentence_break, starts_word, is_word_break}) {
        if (const auto place = find_break(text, loop_start, last, is_break)) {
            return *place;
        }
    }
    return find_break(text, loop_start, std::max<Offset>(loop_start - kLongestWord, 1), is_word_break)
        .value_or(loop_start);
}

Extent repeats_of(Symbols text, const Detection& loop) {
    const Offset start = std::min(end_before_repeats(text, loop), loop.end);
    if (!is_exact(text, loop)) {
        return {start, break_before(text, loop.end, start)};
    }
    // Taking out whole copies leaves no seam, so that code and JSON stay valid.
    const Offset period = loop.period.value_or(1);
    const Offset first = std::max(start, loop.start + period);
    const Offset partial = (loop.end - first) % period;
    // The last copy often lacks only its separator. Then it is the one to keep.
    const Offset missing = period - partial;
    const bool is_nearly_whole =
        partial > 0 && std::none_of(text.begin() + first - missing, text.begin() + first, is_in_word);
    return is_nearly_whole ? Extent{first - missing, loop.end} : Extent{first, loop.end - partial};
}

}  // namespace spinguard
