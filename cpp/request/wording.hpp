// Whether the prompt gives the words that the output repeats. It compares pairs of neighbouring words, since a long
// prompt has every common word somewhere.
#pragma once

#include <algorithm>
#include <span>

#include "repetition.hpp"
#include "tally.hpp"

namespace spinguard {

class Wording {
public:
    explicit Wording(const Repetition& repetition);

    // Returns whether this line has a good part of a record's words.
    bool read(std::span<const Term> line);

    // The share of the output's words that the prompt has, each after the same word. It is 0 without words.
    [[nodiscard]] double share() const;
    // For how many records the prompt has the output's words.
    [[nodiscard]] double records() const { return found_ / std::max(words_, 1.0); }
    // Whether the output repeats these two terms side by side. A number must have the same value.
    [[nodiscard]] bool repeats(const Term& first, const Term& second) const;

private:
    double words_;
    // The prompt's words that the output has.
    double found_ = 0;
    Tally phrases_;
    Tally pairs_with_numbers_;
};

}  // namespace spinguard
