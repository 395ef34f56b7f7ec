#include "mention.hpp"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace spinguard {
namespace {

bool is_among(const Term& term, std::u32string_view signs) {
    return term.role == Role::sign && signs.find(term.hash) != std::u32string_view::npos;
}

bool is_stop(const Term& term) {
    return term.role == Role::sign && (traits_of(term.hash) & (trait::stop | trait::soft_stop)) != 0;
}

// A stop before a sign ends only a quotation or a bracket, and a point within a word or a number ends nothing.
bool ends_sentence(std::span<const Term> terms, std::size_t i) {
    return i > 0 && i + 1 < terms.size() && is_stop(terms[i]) && !is_stop(terms[i - 1]) &&
           (!touches(terms[i], terms[i + 1]) || (!terms[i].is('.') && terms[i + 1].role != Role::sign));
}

}  // namespace

Sentence::Sentence(std::span<const Term> rest) : terms_(rest) {
    bool is_quoted = false;
    for (std::size_t i = 0; i < rest.size(); ++i) {
        const Term& term = rest[i];
        roles_ |= 1U << static_cast<unsigned>(term.role);
        numbers_ += term.is_number() ? 1 : 0;
        words_ += term.is_word() ? 1 : 0;
        if (is_among(term, U"\"\u00AB\u00BB\u201C\u201D\u201E\u300C\u300D")) {
            is_quoted = !is_quoted;
            has_quote_ = true;
        } else if (!is_quoted && ends_sentence(rest, i)) {
            terms_ = rest.first(i + 1);
            return;
        }
    }
}

const Term& Mention::at(std::ptrdiff_t step) const {
    static constexpr Term kOutside{Role::line_break, '\n', 0, {0, 0}};
    const auto place = static_cast<std::size_t>(index + step);
    return place < sentence.terms().size() ? sentence.terms()[place] : kOutside;
}

bool Mention::has(Role role, Offset before, Offset after) const {
    const Extent number = at(0).extent;
    return sentence.has(role) && std::any_of(sentence.terms().begin(), sentence.terms().end(), [&](const Term& term) {
               return term.role == role && number.start - term.extent.end <= before &&
                      term.extent.start - number.end <= after;
           });
}

std::ptrdiff_t Mention::next_number(std::ptrdiff_t way, std::ptrdiff_t most) const {
    for (std::ptrdiff_t step = way; std::abs(step) <= most; step += way) {
        if (at(step).is_number()) {
            return step;
        }
    }
    return 0;
}

bool Mention::says_times() const {
    return unit() == Role::times || at(1).is(U'\u00D7') || at(-1).is(U'\u00D7') ||
           (at(-1).role == Role::times && !at(1).is_word());
}

bool Mention::is_ordered(Offset before, Offset after) const {
    return has(Role::produce, before, after) && !has(Role::compute, reach::kSentence, reach::kNextWords);
}

bool Mention::is_likely_count() const {
    constexpr std::int64_t kLargest = 10'000;
    const std::int64_t count = at(0).value;
    return is_small() || (count <= kLargest && count % (count < 2 * kSmall ? 100 : 500) == 0);
}

bool Mention::is_set_off() const {
    const auto rest = sentence.terms().subspan(static_cast<std::size_t>(index));
    return sentence.has_quote() ||
           (!at(1).is(':') && std::any_of(rest.begin(), rest.end(), [](const Term& term) { return term.is(':'); }));
}

}  // namespace spinguard
