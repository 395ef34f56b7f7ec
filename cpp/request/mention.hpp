// A number of the prompt in its sentence, and what the words around it say about it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "terms.hpp"

namespace spinguard {

// Distances in symbols. A word and its blank take about six.
namespace reach {
constexpr Offset kNextWords = 18;
constexpr Offset kClause = 48;
constexpr Offset kSentence = 400;
}  // namespace reach

// It takes in whatever it quotes.
class Sentence {
public:
    // The sentence that `rest`, a part of one line, starts with.
    explicit Sentence(std::span<const Term> rest);

    [[nodiscard]] std::span<const Term> terms() const { return terms_; }
    [[nodiscard]] bool has(Role role) const { return (roles_ >> static_cast<unsigned>(role) & 1U) != 0; }
    [[nodiscard]] bool has_quote() const { return has_quote_; }
    // Whether it has more numbers than an instruction would.
    [[nodiscard]] bool is_data() const { return numbers_ > kMostNumbers; }
    // Whether it has more words than numbers, as a row of a table has not.
    [[nodiscard]] bool is_prose() const { return words_ > numbers_; }

private:
    static constexpr Offset kMostNumbers = 24;

    std::span<const Term> terms_;
    std::uint32_t roles_ = 0;
    Offset numbers_ = 0;
    Offset words_ = 0;
    bool has_quote_ = false;
};

struct Mention {
    static constexpr std::int64_t kSmall = 1000;

    const Sentence& sentence;
    std::ptrdiff_t index;

    // The term `step` places on. Beyond the sentence there are line breaks.
    [[nodiscard]] const Term& at(std::ptrdiff_t step) const;
    [[nodiscard]] double value() const { return static_cast<double>(at(0).value); }
    // Whether a word with this role stands within so many symbols before or after the number.
    [[nodiscard]] bool has(Role role, Offset before, Offset after) const;
    // The steps to the next number in this direction, or 0 if it is more than `most` terms away.
    [[nodiscard]] std::ptrdiff_t next_number(std::ptrdiff_t way, std::ptrdiff_t most) const;

    // The role of the word that the number counts, as in "100 times" and "100-word".
    [[nodiscard]] Role unit() const { return at(at(1).is('-') ? 2 : 1).role; }
    // "100 times", "x100", and "times 100" as some languages put it.
    [[nodiscard]] bool says_times() const;
    // Whether the sentence tells the model to write something out, and not to work it out.
    [[nodiscard]] bool is_ordered(Offset before, Offset after) const;
    [[nodiscard]] bool is_small() const { return at(0).value <= kSmall; }
    // Whether people ask for so many of a thing: a small number or a round one. Years, ids and sums seldom are.
    [[nodiscard]] bool is_likely_count() const;
    // Whether a quote, or a colon further on, sets the sentence's text off from the words around the number.
    [[nodiscard]] bool is_set_off() const;
};

}  // namespace spinguard
