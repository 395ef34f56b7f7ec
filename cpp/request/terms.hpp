// Splits text into terms: words, numbers and signs. In a script without blanks, a letter is a word.
#pragma once

#include <cstdint>
#include <vector>

#include "../text/view.hpp"
#include "lexicon.hpp"

namespace spinguard {

struct Term {
    // Never `multiplier` or `multiple`: those become `number` and `times`.
    Role role;
    // Of the folded spelling. All numbers have one hash, and a sign's is its symbol.
    std::uint32_t hash;
    // Of a number, up to kLargestNumber.
    std::int64_t value;
    Extent extent;
    // Whether a number is part of a decimal, a time, a date or a hash.
    bool is_fragment = false;

    [[nodiscard]] bool is_word() const { return role != Role::sign && role != Role::line_break && !is_number(); }
    [[nodiscard]] bool is_number() const { return role == Role::number; }
    [[nodiscard]] bool is(Symbol sign) const { return role == Role::sign && hash == sign; }
};

inline bool touches(const Term& first, const Term& second) { return first.extent.end == second.extent.start; }

constexpr std::int64_t kLargestNumber = 1'000'000'000;

// Whether "1,500" and "1 500" are one number, as in an instruction, or two, as in a row of data.
enum class Grouping : std::uint8_t { thousands, none };

class Lexer {
public:
    explicit Lexer(Grouping grouping) : grouping_(grouping) {}

    // The result is valid until the next call.
    const std::vector<Term>& split(Symbols text);

private:
    [[nodiscard]] Symbol at(Offset index) const { return index < std::ssize(text_) ? text_[index] : 0; }
    [[nodiscard]] Entry entry_at(Offset index) const { return longest_entry(Symbols(text_).subspan(index)); }
    [[nodiscard]] Offset end_of_digits(Offset start) const;
    Offset read_digits(Offset start);
    Offset read_word(Offset start);
    bool read_number_words(Extent word, Entry first);
    void add_word(Role role, Extent extent);
    void add_number_word(const Entry& entry, Extent extent);
    [[nodiscard]] bool continues_number(Offset start) const;
    [[nodiscard]] bool omits_multiplier(const Term& number, Extent digit) const;

    Grouping grouping_;
    std::vector<Symbol> text_;
    std::vector<Term> terms_;
    // What a multiplier would multiply: the part of the last number that was added last.
    std::int64_t last_part_ = 0;
};

// One step of the hashes that join symbols or terms.
constexpr std::uint32_t join_hash(std::uint32_t hash, std::uint32_t next) {
    const std::uint32_t mixed = (hash + next + 1) * 0x9E3779B1U;
    return mixed ^ (mixed >> 15U);
}

}  // namespace spinguard
