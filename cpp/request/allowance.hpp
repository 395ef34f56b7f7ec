// Reading the prompt: how much of a repetition it shows or asks for.
#pragma once

#include <memory>

#include "prompt.hpp"
#include "repetition.hpp"

namespace spinguard {

struct Allowance {
    // In symbols: what the prompt shows of this very text, and what its counts and lists ask for.
    Offset shown;
    Offset named;
    // Whether the output is varied text that the prompt has too, as when a file is written back.
    bool is_copy;
    // Whether a long list is what the request is about, and is not a sample of the output to go on from.
    bool is_listed;
    // Whether the request ends by ordering so many records, and leaves no room for more.
    bool is_ordered;
};

class Request {
public:
    explicit Request(std::unique_ptr<Prompt> prompt);
    Request(const Request&) = delete;
    Request(Request&&) = delete;
    Request& operator=(const Request&) = delete;
    Request& operator=(Request&&) = delete;
    ~Request();

    // O(prompt) in time and constant in memory, unless the prompt may be digested. `vocabulary` may be null.
    Allowance allowance_for(const Repetition& repetition, Alphabet alphabet, const Vocabulary* vocabulary);
    // Fetches the prompt, and tells whether there turns out to be none.
    bool is_missing();

    [[nodiscard]] Prompt& prompt() const { return *prompt_; }
    // In symbols, once it has been read.
    [[nodiscard]] Offset size() const { return size_; }

private:
    struct Digest;

    std::unique_ptr<Prompt> prompt_;
    std::unique_ptr<Digest> digest_;
    Offset size_ = 0;
    Offset readings_ = 0;
};

}  // namespace spinguard
