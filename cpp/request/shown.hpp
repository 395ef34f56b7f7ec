// How much of a repetition the prompt shows, found by counting the output's n-grams in both.
//
// The comparison overlooks what changes when text is copied: case, blanks, line numbers, diff marks and JSON escapes.
#pragma once

#include <bitset>
#include <cstdint>
#include <unordered_map>

#include "../text/view.hpp"

namespace spinguard {

class Shown {
public:
    Shown(Symbols output, Alphabet alphabet);

    void read(Symbols line);

    // How many symbols of such text the prompt has, whatever its digits.
    [[nodiscard]] double length() const;
    // Whether the output is varied text that the prompt has too, as when a file is written back.
    [[nodiscard]] bool is_copy() const;

private:
    class Grams {
    public:
        struct Count {
            Offset in_output = 0;
            Offset in_prompt = 0;
        };

        void push(Symbol symbol, bool is_output);
        void restart() { pushed_ = 0; }
        [[nodiscard]] const std::unordered_map<std::uint64_t, Count>& counts() const { return counts_; }

    private:
        static constexpr unsigned kFilterBits = 16;

        std::uint64_t hash_ = 0;
        std::size_t pushed_ = 0;
        // Spares most of the prompt's grams the search in `counts_`.
        std::bitset<std::size_t{1} << kFilterBits> filter_;
        std::unordered_map<std::uint64_t, Count> counts_;
    };

    void push(Symbols line, bool is_output);

    Alphabet alphabet_;
    double size_;
    // Blanks count only where the output has little else.
    bool keeps_blanks_;
    Grams exact_;
    Grams any_digits_;
};

// The length of a prefix such as "  12\t", which tools put before each line of a file.
std::size_t line_number_length(Symbols line);

}  // namespace spinguard
