#include "allowance.hpp"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "counts.hpp"
#include "lists.hpp"
#include "shown.hpp"
#include "wording.hpp"

namespace spinguard {
namespace {

// In symbols. No message is longer, and sums of such lengths do not overflow.
constexpr double kLongestAllowance = 1e15;
constexpr double kMostOfList = 0.75;
// A prompt is digested after so many readings, if it has more symbols than a digest keeps.
constexpr Offset kWholeReadings = 16;
// What a digest keeps of the prompt's start, of its end, and of the orders between them, in symbols.
constexpr Offset kKept = 2048;

Symbols without_line_number(Symbols line) { return line.subspan(line_number_length(line)); }

bool may_order_a_count(std::span<const Term> line) {
    const auto has = [line](Role role) {
        return std::any_of(line.begin(), line.end(), [role](const Term& term) { return term.role == role; });
    };
    return has(Role::produce) && has(Role::number) && (has(Role::times) || has(Role::records));
}

}  // namespace

// What a long prompt holds for any repetition: all its n-grams and lists, and the lines where counts may stand.
struct Request::Digest {
    Digest(Prompt& prompt, Offset size) : grams(size) {
        Lexer lexer(Grouping::thousands);
        Offset place = 0;
        Offset orders = 0;
        for_each_line(prompt, Alphabet::text, nullptr, [&](Symbols line) {
            const Symbols content = without_line_number(line);
            const std::vector<Term>& terms = lexer.split(content);
            grams.read(line);
            lists.read(content, terms);
            const Offset start = std::exchange(place, place + std::ssize(line));
            const bool is_at_an_end = start < kKept || place > size - kKept;
            if (is_at_an_end || (orders < kKept && may_order_a_count(terms))) {
                orders += is_at_an_end ? 0 : std::ssize(line);
                lines.emplace_back(line.begin(), line.end());
            }
        });
        lists.finish();
    }

    GramCounts grams;
    Lists lists;
    std::vector<std::vector<Symbol>> lines;
};

Request::Request(std::unique_ptr<Prompt> prompt) : prompt_(std::move(prompt)) {}
Request::~Request() = default;

bool Request::is_missing() {
    bool is_lent = size_ > 0;
    if (!is_lent) {
        prompt_->lend([&](const Prompt::Content&) { is_lent = true; });
    }
    return !is_lent;
}

Allowance Request::allowance_for(const Repetition& repetition, Alphabet alphabet, const Vocabulary* vocabulary) {
    if (readings_++ == kWholeReadings && prompt_->may_be_digested && size_ > 4 * kKept) {
        digest_ = std::make_unique<Digest>(*prompt_, size_);
    }
    Shown shown(repetition.text, alphabet);
    Wording wording(repetition);
    Counts counts(repetition, wording);
    Lists lists;
    Lexer lexer(Grouping::thousands);
    Offset size = 0;
    const std::function<void(Symbols)> read = [&](Symbols line) {
        size += std::ssize(line);
        shown.read(line);
        if (alphabet == Alphabet::text) {
            const Symbols content = without_line_number(line);
            const std::vector<Term>& terms = lexer.split(content);
            counts.read(terms, wording.read(terms));
            lists.read(content, terms);
        }
    };
    if (digest_) {
        std::for_each(digest_->lines.begin(), digest_->lines.end(), std::cref(read));
        shown.complete(digest_->grams);
    } else {
        for_each_line(*prompt_, alphabet, vocabulary, read);
        lists.finish();
        size_ = size;
    }
    const double shown_length = shown.length();
    const double listed = (digest_ ? digest_->lists : lists).length(repetition, wording);
    // A prompt that shows or lists many records is about them, and the numbers in them are no counts.
    const double many = Repetition::kManyRecords * std::max(repetition.item, 1.0);
    const double guessed = std::max(shown_length, listed) >= many ? 0 : counts.guessed_length();
    const bool is_sample = std::max(shown_length, wording.records() * repetition.item) >= kMostOfList * listed;
    const auto bounded = [](double length) { return static_cast<Offset>(std::min(length, kLongestAllowance)); };
    return {.shown = bounded(shown_length * counts.copies()),
            .named = bounded(std::max({listed * counts.copies(), counts.length(), guessed})),
            .is_copy = shown.is_copy(),
            .is_listed = listed >= many && !is_sample,
            .is_ordered = counts.ends_with_order()};
}

}  // namespace spinguard
