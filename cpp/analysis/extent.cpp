#include "extent.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <string>
#include <utility>

#include "../text/fold.hpp"
#include "../text/grams.hpp"
#include "breaks.hpp"

namespace spinguard {
namespace {

// Stale text goes on for as long as it outweighs the new text in it, each new symbol counting this many times.
constexpr Offset kNewWeight = 3;
// It has ended once new text is this far ahead: about two sentences.
constexpr Offset kLead = 200 * kNewWeight;
// An exact run that changes and goes on for this many symbols is one loop. Less is a phrase that the ending shares.
constexpr Offset kLeastSequel = 256;
// Sentences are shorter than this, in symbols, and salad has none.
constexpr Offset kLongestSentence = 400;
// In symbols: the least that tells one last line from another, and the least that is kept of a conclusion.
constexpr Offset kShortestLine = 24;
constexpr Offset kConclusion = 160;

// Marks each n-gram that came shortly before. A run of digits counts as one symbol, and a very long one is stale.
void mark_repeats(Symbols text, std::span<std::uint8_t> is_stale) {
    constexpr std::size_t kLargestTable = std::size_t{1} << 18U;
    std::vector<std::uint32_t> seen(std::min(std::bit_ceil(4 * text.size()), kLargestTable));
    const std::size_t mask = seen.size() - 1;
    std::array<std::size_t, kGramLength> starts{};
    std::uint64_t hash = 0;
    std::size_t count = 0;
    std::size_t marked = 0;
    for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
        const bool is_number = is_digit(fold(text[start]));
        for (end = start + 1; is_number && end < text.size() && is_digit(fold(text[end]));) {
            ++end;
        }
        hash = roll_gram(hash, is_number ? '0' : text[start]);
        starts.at(count++ % kGramLength) = start;
        const std::uint64_t mixed = (hash ^ (hash >> 32U)) * kOddMultiplier;
        const auto tag = static_cast<std::uint32_t>(mixed >> 8U) | 1U;
        const bool is_flood = end - start > 4 * kGramLength;
        if (std::exchange(seen[(mixed >> 40U) & mask], tag) == tag || is_flood) {
            for (marked = std::max(marked, is_flood ? start : starts.at(count % kGramLength)); marked < end; ++marked) {
                is_stale[marked] = 1;
            }
        }
    }
}

// A flood of one digit with stray signs in it, or of mixed blanks, never repeats a stretch exactly.
void mark_floods(Symbols text, std::span<std::uint8_t> is_stale) {
    constexpr unsigned kLeastAlike = 18;  // Of the last 32 symbols, those that are like the one before.
    std::uint32_t latest = 0;
    unsigned count = 0;
    Traits before = traits_of(text.front());
    for (std::size_t i = 1; i < text.size(); ++i) {
        const Traits traits = traits_of(text[i]);
        const unsigned both_blank = std::exchange(before, traits) & traits & trait::blank;
        const unsigned alike = std::min(both_blank + (text[i] == text[i - 1] ? 1U : 0U), 1U);
        count += alike - (latest >> 31U);
        latest = (latest << 1U) | alike;
        if (count >= kLeastAlike && (traits & trait::letter) == 0) {
            is_stale[i] = 1;
        }
    }
}

// Blanks, and an end-of-text token that a decoder has left in.
bool is_empty_ending(Symbols rest) {
    std::u32string signs;
    std::copy_if(rest.begin(), rest.end(), std::back_inserter(signs), [](Symbol symbol) { return !is_blank(symbol); });
    const bool is_token = signs.starts_with(U"<|") && signs.find(U"|>") + 2 == signs.size();
    return signs.empty() || signs == U"</s>" || signs == U"<eos>" || signs == U"\uFFFD" || is_token;
}

// Where the last whole lines begin that have at least `length` symbols between them.
Offset start_of_last_lines(Symbols text, Offset length) {
    return text.rend() - std::find(text.rbegin() + std::min(length, std::ssize(text)), text.rend(), '\n');
}

// How many lines of `text` begin with `opening`, whatever their digits.
Offset lines_opening_with(Symbols text, Symbols opening) {
    const auto same = [](Symbol a, Symbol b) { return a == b || (is_digit(a) && is_digit(b)); };
    Offset count = 0;
    for (auto line = text.begin(); text.end() - line > std::ssize(opening); ++line) {
        count += std::equal(opening.begin(), opening.end(), line, same) ? 1 : 0;
        line = std::find(line, text.end() - 1, '\n');
    }
    return count;
}

}  // namespace

Extents::Extents(Symbols text)
    : text_(text),
      trimmed_(text.begin(), std::find_if_not(text.rbegin(), text.rend(), is_blank).base()),
      last_line_(start_of_last_lines(trimmed_, kShortestLine)),
      conclusion_(start_of_last_lines(trimmed_, kConclusion)) {}

// The place between `from` and `to` up to which stale text has its greatest lead over new text.
Offset Extents::follow(Offset from, Offset to) {
    if (is_stale_.empty() && from != to) {
        is_stale_.resize(text_.size());
        mark_repeats(text_, is_stale_);
        mark_floods(text_, is_stale_);
    }
    const Offset step = to < from ? -1 : 1;
    Offset best = from;
    Offset deficit = 0;
    for (Offset place = from; place != to && deficit < kLead; place += step) {
        deficit += is_stale_[static_cast<std::size_t>(std::min(place, place + step))] != 0 ? -1 : kNewWeight;
        if (deficit <= 0) {
            best = place + step;
            deficit = 0;
        }
    }
    return best;
}

// The first sentence break that another follows soon, or that is near the end of the text.
Offset Extents::end_of_salad(Offset from, Offset to) const {
    Offset last = -1;
    for (Offset place = from; place < to; ++place) {
        if (is_sentence_break(text_, place)) {
            if (last >= 0 && place - last > 2 && place - last < kLongestSentence) {
                return last;
            }
            last = last >= 0 && place - last <= 2 ? last : place;
        }
    }
    return last >= 0 && to - last < kLongestSentence ? last : to;
}

// A model that has gone round in circles concludes in words that it has used on the way, so its conclusion is stale
// too. It is told from a loop that was cut off at a full stop by a last line that is rare in the loop.
void Extents::spare_the_conclusion(Detection& loop) const {
    constexpr Offset kFewDrafts = 2;
    constexpr Offset kLinesPerDraft = 100;
    constexpr Offset kLinesPerOpening = 30;
    constexpr std::u32string_view kLastSigns = U".!?\u3002\uFF01}]>*$`";
    if (loop.end <= last_line_ || conclusion_ <= std::midpoint(loop.start, loop.end) ||
        kLastSigns.find(trimmed_.back()) == std::u32string_view::npos) {
        return;
    }
    const Symbols ending = trimmed_.subspan(static_cast<std::size_t>(last_line_));
    const Symbols before(trimmed_.begin() + loop.start, trimmed_.begin() + last_line_);
    const Offset lines = std::count(before.begin(), before.end(), '\n');
    if (lines_opening_with(before, ending) <= kFewDrafts + (lines / kLinesPerDraft) &&
        lines_opening_with(before, ending.first(kGramLength)) * kLinesPerOpening <= lines) {
        loop.end = conclusion_;
    }
}

void Extents::widen(Detection& loop, Extent bounds) {
    if (const Offset period = loop.period.value_or(0); period > 0) {
        const auto end = text_.begin() + loop.end;
        loop.end = std::mismatch(end, text_.end(), end - period).first - text_.begin();
        const Offset sequel_end = bounds.end - loop.end < kLeastSequel ? loop.end : follow(loop.end, bounds.end);
        if (sequel_end - loop.end >= kLeastSequel) {
            const Offset exact_end = std::exchange(loop.end, sequel_end);
            spare_the_conclusion(loop);
            loop.end = std::max(loop.end, exact_end);
        }
        loop.repeats = (loop.end - loop.start) / period;
    } else if (loop.kind == Kind::salad) {
        loop.start = follow(loop.start, std::min(loop.start, bounds.start));
        loop.end = std::max(end_of_salad(loop.end, bounds.end), follow(loop.end, bounds.end));
    } else {
        // Evidence can be complete a little after the loop has ended, so the search starts within it.
        const Offset middle = std::midpoint(loop.start, loop.end);
        const Offset end = follow(middle, bounds.end);
        const Offset start = follow(middle, bounds.start);
        const bool is_clear = 2 * (end - start) >= loop.end - loop.start;
        loop.start = is_clear ? start : loop.start;
        loop.end = is_clear && end + kLongestSentence >= loop.end ? end : follow(loop.end, bounds.end);
        spare_the_conclusion(loop);
    }
}

bool Extents::runs_to_end(const Detection& loop) const {
    const Symbols rest = text_.subspan(static_cast<std::size_t>(loop.end));
    if (std::ssize(rest) > kLongestSentence) {
        return false;
    }
    if (is_empty_ending(rest)) {
        return true;
    }
    // A token limit cuts a record that has new words in it short. An ending starts a sentence, or finishes one.
    const bool is_finished = (traits_of(rest.back()) & (trait::letter | trait::digit)) == 0;
    const bool has_break = std::find(rest.begin(), rest.end(), '\n') != rest.end();
    return !loop.period && !is_finished && !has_break && !is_sentence_break(text_, loop.end);
}

}  // namespace spinguard
