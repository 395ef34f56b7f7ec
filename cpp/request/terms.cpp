#include "terms.hpp"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "../text/fold.hpp"

namespace spinguard {
namespace {

constexpr Symbol kArabicComma = 0x60C;

bool is_letter(Symbol symbol) { return (traits_of(symbol) & trait::letter) != 0 && symbol != kArabicComma; }

// Chinese, Japanese and Korean, and Thai and Lao.
bool stands_alone(Symbol letter) { return (traits_of(letter) & trait::wide) != 0 || letter >> 8U == 0x0E; }

bool is_number(const Entry& entry) { return entry.role == Role::number || entry.role == Role::multiplier; }

bool is_hex_letter(Symbol symbol) { return 'a' <= symbol && symbol <= 'f'; }

bool joins_fragments(Symbol symbol) { return symbol == '.' || symbol == ':' || symbol == '/'; }

bool separates_thousands(Symbol symbol) {
    return std::u32string_view(U",.'_ \u00A0\u202F\u2009\u066C").find(symbol) != std::u32string_view::npos;
}

}  // namespace

const std::vector<Term>& Lexer::split(Symbols text) {
    text_.resize(text.size());
    std::transform(text.begin(), text.end(), text_.begin(), fold);
    terms_.clear();
    for (Offset i = 0; i < std::ssize(text_);) {
        const Symbol symbol = at(i);
        if (is_digit(symbol)) {
            i = read_digits(i);
        } else if (is_letter(symbol)) {
            i = read_word(i);
        } else {
            if (symbol == '\n' || !is_blank(symbol)) {
                terms_.push_back({symbol == '\n' ? Role::line_break : Role::sign, symbol, 0, {i, i + 1}});
            }
            ++i;
        }
    }
    return terms_;
}

Offset Lexer::end_of_digits(Offset start) const {
    while (is_digit(at(start))) {
        ++start;
    }
    return start;
}

Offset Lexer::read_digits(Offset start) {
    Offset end = end_of_digits(start);
    const bool is_quantifier = start > 0 && at(start - 1) == '{';
    const bool may_group = grouping_ == Grouping::thousands && end - start <= 3 && at(start) != '0' && !is_quantifier;
    while (may_group && separates_thousands(at(end)) && end_of_digits(end + 1) == end + 4) {
        end += 4;
    }
    std::int64_t value = 0;
    for (Offset i = start; i < end; ++i) {
        value = is_digit(at(i)) ? std::min((10 * value) + (at(i) - '0'), kLargestNumber) : value;
    }
    if (may_group && at(end) == 'k' && !is_letter(at(end + 1))) {
        value = std::min(1000 * value, kLargestNumber);
        ++end;
    }
    last_part_ = value;
    if (!terms_.empty() && terms_.back().is_number() && terms_.back().extent.end == start) {  // As in 1万2千.
        terms_.back().value = std::min(terms_.back().value + value, kLargestNumber);
        terms_.back().extent.end = end;
    } else {
        terms_.push_back({Role::number, '0', value, {start, end}});
    }
    if (start >= 2 && is_digit(at(start - 2)) && joins_fragments(at(start - 1)) && terms_.size() > 2) {
        terms_.back().is_fragment = terms_.rbegin()[2].is_fragment = true;
    }
    terms_.back().is_fragment =
        terms_.back().is_fragment || (start > 0 && is_hex_letter(at(start - 1)) && is_hex_letter(at(end)));
    return end;
}

Offset Lexer::read_word(Offset start) {
    const Entry entry = entry_at(start);
    Offset end = start + std::max<Offset>(entry.length, 1);
    while (!stands_alone(at(start)) && is_letter(at(end)) && !stands_alone(at(end))) {
        ++end;
    }
    const bool is_whole = entry.is_stem || start + entry.length == end;
    if (is_number(entry)) {
        if (!read_number_words({start, end}, entry)) {
            add_word(Role::word, {start, end});
        }
    } else if (is_whole && entry.role == Role::multiple) {
        terms_.push_back({Role::number, '0', entry.value, {start, start}});
        add_word(Role::times, {start, end});
    } else {
        add_word(is_whole ? entry.role : Role::word, {start, end});
    }
    return end;
}

// Reads a word that consists of number words, as "zweihundertundzehn" does, and that may end in one for "times".
bool Lexer::read_number_words(Extent word, Entry first) {
    Offset end = word.start;
    Entry entry = first;
    while (end < word.end && (is_number(entry) || entry.role == Role::joiner)) {
        end += entry.length;
        entry = entry_at(end);
    }
    if (end != word.end && (entry.role != Role::times || end + entry.length != word.end)) {
        return false;
    }
    for (Offset start = word.start; start < end; start += entry.length) {
        entry = entry_at(start);
        if (is_number(entry)) {
            add_number_word(entry, {start, start + entry.length});
        } else {
            add_word(Role::joiner, {start, start + entry.length});
        }
    }
    if (end < word.end) {
        add_word(Role::times, {end, word.end});
    }
    return true;
}

void Lexer::add_word(Role role, Extent extent) {
    const auto hash = std::accumulate(text_.begin() + extent.start, text_.begin() + extent.end, 0U, join_hash);
    terms_.push_back({role, hash, 0, extent});
}

// Whether a number stands right before `start`, or with one hyphen or "and" between.
bool Lexer::continues_number(Offset start) const {
    if (terms_.empty()) {
        return false;
    }
    const Term& last = terms_.back();
    const bool is_link = last.role == Role::joiner || (last.is('-') && last.extent.end == start);
    return last.is_number() || (is_link && terms_.size() > 1 && terms_[terms_.size() - 2].is_number());
}

// Chinese leaves the last multiplier out: 一千二 is 1,200, and 1,002 is 一千零二.
bool Lexer::omits_multiplier(const Term& number, Extent digit) const {
    constexpr Symbol kFirstHangul = 0xAC00;
    const bool is_han = (traits_of(at(digit.start)) & trait::wide) != 0 && at(digit.start) < kFirstHangul;
    return is_han && last_part_ >= 100 && number.extent.end == digit.start && digit.start - number.extent.start > 1 &&
           entry_at(digit.end).role != Role::multiplier;
}

void Lexer::add_number_word(const Entry& entry, Extent extent) {
    const std::int64_t value = entry.value;
    const bool multiplies = entry.role == Role::multiplier;
    const bool counts_on = !multiplies && value < 10 && last_part_ < 10;  // "one two three"
    if (counts_on || !continues_number(extent.start)) {
        terms_.push_back({Role::number, '0', last_part_ = value, extent});
        return;
    }
    if (!terms_.back().is_number()) {
        terms_.pop_back();
    }
    Term& number = terms_.back();
    // A multiplier takes all that is smaller than itself: "two hundred thousand", but "one thousand two hundred".
    const std::int64_t factor = multiplies ? number.value % value : 0;
    if (multiplies && is_digit(at(number.extent.end - 1))) {
        number.value += last_part_ * (value - 1);
    } else if (!multiplies && omits_multiplier(number, extent)) {
        number.value += value * last_part_ / 10;
    } else {
        number.value += factor == 0 ? value : factor * (value - 1);
    }
    number.value = std::min(number.value, kLargestNumber);
    number.extent.end = extent.end;
    last_part_ = value;
}

}  // namespace spinguard
