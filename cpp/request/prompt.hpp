// The request behind a stream. It stays with its owner, and is read line by line.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <variant>

#include "../text/view.hpp"
#include "../text/vocabulary.hpp"

namespace spinguard {

class Prompt {
public:
    using Ids = std::variant<std::span<const std::int32_t>, std::span<const std::int64_t>>;
    // Text, UTF-8 or token ids.
    using Content = std::variant<TextView, std::string_view, Ids>;

    Prompt() = default;
    Prompt(const Prompt&) = delete;
    Prompt(Prompt&&) = delete;
    Prompt& operator=(const Prompt&) = delete;
    Prompt& operator=(Prompt&&) = delete;
    virtual ~Prompt() = default;

    // Calls `read` once, or not at all if there turns out to be no prompt. The content lives until `read` returns.
    virtual void lend(const std::function<void(const Content&)>& read) = 0;

    // Whether memory in proportion to the prompt may be spent, so that it is not read again for each of many loops.
    bool may_be_digested = false;
};

// Calls `visit` with each line in the stream's alphabet, line break included. A long line comes in pieces, which end
// between words. A prompt that cannot be put in that alphabet has no lines.
//
// A prompt that is a rendered chat template loses its assistant turns, or one loop would excuse the next.
void for_each_line(Prompt& prompt, Alphabet alphabet, const Vocabulary* vocabulary,
                   const std::function<void(Symbols)>& visit);

}  // namespace spinguard
