// How much of a repetition the prompt shows, found by counting the output's n-grams in both.
//
// The comparison overlooks what changes when text is copied: case, blanks, line numbers, diff marks and JSON escapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "../text/view.hpp"
#include "tally.hpp"

namespace spinguard {

// Hashes the n-grams of a text that comes line by line.
class Grams {
public:
    struct Gram {
        std::uint64_t exact = 0;
        std::uint64_t any_digits = 0;
    };

    Grams(Alphabet alphabet, bool keeps_blanks) : alphabet_(alphabet), keeps_blanks_(keeps_blanks) {}

    // Those that end in this line. The result is valid until the next call.
    std::span<const Gram> read(Symbols line);

private:
    Alphabet alphabet_;
    bool keeps_blanks_;
    Gram latest_;
    std::size_t symbols_ = 0;
    std::vector<Gram> grams_;
};

// How often a text has each n-gram. Grams that share a slot add up, which a median overlooks.
class GramCounts {
public:
    explicit GramCounts(Offset text_size);

    void read(Symbols line);
    [[nodiscard]] Offset of(std::uint64_t gram) const { return counts_[slot_of(gram)]; }

private:
    [[nodiscard]] std::size_t slot_of(std::uint64_t gram) const { return Tally::spread(gram) & (counts_.size() - 1); }

    Grams grams_{Alphabet::text, false};
    std::vector<std::uint16_t> counts_;
};

class Shown {
public:
    Shown(Symbols output, Alphabet alphabet);

    void read(Symbols line);
    // Takes the counts of a whole prompt, of which only some lines were read.
    void complete(const GramCounts& prompt);

    // How many symbols of such text the prompt has, whatever its digits.
    [[nodiscard]] double length() const;
    // Whether the output is varied text that the prompt has too, as when a file is written back.
    [[nodiscard]] bool is_copy() const;

private:
    double size_;
    Grams prompt_grams_;
    Tally exact_;
    Tally any_digits_;
};

// The length of a prefix such as "  12\t", which tools put before each line of a file.
std::size_t line_number_length(Symbols line);

}  // namespace spinguard
