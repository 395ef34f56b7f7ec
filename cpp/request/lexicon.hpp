// The words with which a request names a count, in the major languages. No language is detected: all are known at once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../text/view.hpp"

namespace spinguard {

enum class Role : std::uint8_t {
    word,        // Any word without another role.
    sign,        // One symbol that is no letter, digit or blank.
    line_break,  //
    number,      // Digits, number words, or both.
    multiplier,  // "hundred": a number that multiplies the one before it.
    joiner,      // The "and" within a number.
    times,       // "times", "copies"
    multiple,    // "twice": a number and `times` in one word.
    by,          // The "by" of "70 by 70".
    records,     // "lines", "rows", "entries"
    characters,  // "characters", "digits"
    measure,     // "words", "years": what follows a number that counts no records.
    produce,     // "write", "repeat", "a table of"
    compute,     // "function", "sum": the number is for code or for a calculation.
    each,        // "each", "translate": asks for one record for each item of a list.
    same,        // "identical"
    least,       // "at least"
    common,      // "the", "this": shows that the language is one of these.
    item_bound,  // A JSON schema's minItems.
    item_limit,  // maxItems
    size_bound,  // minLength
};

struct Entry {
    Role role = Role::word;
    // Whether any ending may follow.
    bool is_stem = false;
    // In symbols, or 0 if there is no entry.
    std::uint16_t length = 0;
    std::uint32_t value = 0;
};

// The longest entry that the folded `text` starts with, wherever the word ends.
Entry longest_entry(Symbols text);

}  // namespace spinguard
