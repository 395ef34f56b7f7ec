#include "allowance.hpp"

#include <algorithm>

#include "counts.hpp"
#include "lists.hpp"
#include "shown.hpp"
#include "wording.hpp"

namespace spinguard {
namespace {

// A prompt that shows or lists this many records is about them, and the numbers in them are no counts.
constexpr double kManyRecords = 40;
// In symbols. No message is longer, and sums of such lengths do not overflow.
constexpr double kLongestAllowance = 1e15;

}  // namespace

Allowance read_allowance(Prompt& prompt, const Repetition& repetition, Alphabet alphabet,
                         const Vocabulary* vocabulary) {
    Shown shown(repetition.text, alphabet);
    Wording wording(repetition);
    Counts counts(repetition, wording);
    Lists lists;
    Lexer lexer(Grouping::thousands);
    Offset size = 0;
    for_each_line(prompt, alphabet, vocabulary, [&](Symbols line) {
        size += std::ssize(line);
        shown.read(line);
        if (alphabet == Alphabet::text) {
            const Symbols content = line.subspan(line_number_length(line));
            const std::vector<Term>& terms = lexer.split(content);
            counts.read(terms, wording.read(terms));
            lists.read(content, terms);
        }
    });
    const double listed = lists.length(repetition, wording);
    const double many = kManyRecords * std::max(repetition.item, 1.0);
    const bool is_material = std::max(shown.length(), listed) >= many;
    const auto bounded = [](double length) { return static_cast<Offset>(std::min(length, kLongestAllowance)); };
    return {.shown = bounded(shown.length() * counts.copies()),
            .named = bounded(
                std::max({listed * counts.copies(), counts.length(), is_material ? 0 : counts.guessed_length()})),
            .is_copy = shown.is_copy(),
            .is_listed = listed >= many,
            .prompt_size = size};
}

}  // namespace spinguard
