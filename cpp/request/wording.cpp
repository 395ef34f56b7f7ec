#include "wording.hpp"

#include <algorithm>

namespace spinguard {
namespace {

std::uint32_t pair_hash(const Term& first, const Term& second) {
    const auto with_value = [](const Term& term) { return term.hash + static_cast<std::uint32_t>(term.value); };
    return join_hash(join_hash(0, with_value(first)), with_value(second));
}

// A word with the one before it, or alone if that is the same word or none.
std::uint32_t phrase_hash(std::span<const Term> terms, std::size_t i) {
    const bool is_pair = i > 0 && terms[i - 1].is_word() && terms[i - 1].hash != terms[i].hash;
    return is_pair ? pair_hash(terms[i - 1], terms[i]) : terms[i].hash;
}

}  // namespace

Wording::Wording(const Repetition& repetition)
    : words_(repetition.words), phrases_(repetition.terms.size()), pairs_with_numbers_(repetition.terms.size()) {
    const std::vector<Term>& terms = repetition.terms;
    for (std::size_t i = 1; i + 1 < terms.size(); ++i) {  // The first and the last may be cut short.
        if (terms[i].is_word()) {
            phrases_.add_to_output(phrase_hash(terms, i));
        }
        if (terms[i - 1].is_number() ? terms[i].is_word() : terms[i - 1].is_word() && terms[i].is_number()) {
            pairs_with_numbers_.add_to_output(pair_hash(terms[i - 1], terms[i]));
        }
    }
}

bool Wording::read(std::span<const Term> line) {
    constexpr double kEnoughWords = 6;
    double found = 0;
    for (std::size_t i = 0; i < line.size(); ++i) {
        if (line[i].is_word()) {
            const bool alone = phrases_.add_to_prompt(line[i].hash);
            found += phrases_.add_to_prompt(phrase_hash(line, i)) || alone ? 1 : 0;
        }
    }
    found_ += found;
    return found > 0 && found >= std::min(words_ / 2, kEnoughWords);
}

double Wording::share() const {
    Offset all = 0;
    Offset found = 0;
    for (const auto& [hash, in_output, in_prompt] : phrases_.counts()) {
        all += in_output;
        found += in_prompt > 0 ? in_output : 0;
    }
    return static_cast<double>(found) / static_cast<double>(std::max<Offset>(all, 1));
}

bool Wording::repeats(const Term& first, const Term& second) const {
    return pairs_with_numbers_.in_output(pair_hash(first, second)) > 1;
}

}  // namespace spinguard
