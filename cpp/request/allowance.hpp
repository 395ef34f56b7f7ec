// One reading of the prompt: how much of a repetition it shows or asks for.
#pragma once

#include "prompt.hpp"
#include "repetition.hpp"

namespace spinguard {

struct Allowance {
    // In symbols: what the prompt shows of this very text, and what its counts and lists ask for.
    Offset shown;
    Offset named;
    // Whether the output is varied text that the prompt has too, as when a file is written back.
    bool is_copy;
    // Whether a long list is what the request is about.
    bool is_listed;
    Offset prompt_size;
};

// O(prompt) in time, and constant in memory. `vocabulary` may be null.
Allowance read_allowance(Prompt& prompt, const Repetition& repetition, Alphabet alphabet, const Vocabulary* vocabulary);

}  // namespace spinguard
