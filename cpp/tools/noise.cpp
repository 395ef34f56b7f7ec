#include "noise.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <initializer_list>

namespace spinguard::tools {
namespace {

// A result with more ids than this is a list of ids, and the later ones are its content.
constexpr int kMostIds = 6;
// Only this many numbers are checked for a label, since a request counter stands near the start of a message.
constexpr int kMostLabels = 8;
// In characters. Anything longer than a SHA-256 is encoded data.
constexpr std::size_t kShortestId = 8;
constexpr std::size_t kLongestId = 64;
// Changes between digit and letter, which a random id has and a numbered name lacks.
constexpr int kLeastChanges = 5;
// Bytes of a text in which ids are also looked for among words without a digit, which is slower.
constexpr std::size_t kLongestSearched = 400;

using Words = std::initializer_list<std::string_view>;

constexpr bool is_alnum(char c) { return is_digit(c) || is_ascii_letter(c); }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr char lower(char c) { return static_cast<char>(c | 0x20); }
constexpr bool is_hex(char c) { return is_digit(c) || (lower(c) >= 'a' && lower(c) <= 'f'); }

// The end of the token that goes on at `at`. Joiners keep 0.43s, 10:00:01,250 and a UUID in one piece.
std::size_t token_end(std::string_view text, std::size_t at) {
    bool has_colon = false;
    for (; at < text.size(); ++at) {
        const char c = text[at];
        if (is_alnum(c)) {
            continue;
        }
        const char next = at + 1 < text.size() ? text[at + 1] : ' ';
        const bool joins_number = c == '.' || c == ':' || (c == ',' && has_colon);
        const bool joins = (joins_number && is_digit(next)) || (c == '-' && is_alnum(next));
        if (!joins) {
            break;
        }
        has_colon |= c == ':';
    }
    return at;
}

bool is_clock_time(std::string_view token) {
    const std::size_t colon = token.find(':');
    return colon != std::string_view::npos && colon + 5 < token.size() && token[colon + 3] == ':';
}

// Seconds, or a finer unit, since 1970: from 2001 to 2033.
bool is_unix_time(std::string_view token) {
    const std::string_view whole = token.substr(0, token.find('.'));
    return whole.size() >= 10 && whole.size() <= 19 && whole.size() % 3 == 1 && whole[0] == '1' &&
           std::all_of(whole.begin(), whole.end(), is_digit);
}

// `rest` begins with the token, since a unit may stand apart from its number.
bool is_duration(std::string_view rest) {
    std::size_t at = 0;
    while (at < rest.size() && (is_digit(rest[at]) || rest[at] == '.' ||
                                (rest[at] == 'm' && at + 1 < rest.size() && at > 0 && is_digit(rest[at + 1])))) {
        ++at;
    }
    if (at == 0) {
        return false;
    }
    at += static_cast<std::size_t>(at < rest.size() && rest[at] == ' ');
    std::size_t end = at;
    while (end < rest.size() && is_alnum(rest[end])) {
        ++end;
    }
    const Words units{"s", "ms", "us", "ns", "sec", "secs", "seconds"};
    return std::find(units.begin(), units.end(), rest.substr(at, end - at)) != units.end();
}

// Random letters are capitals about half the time, and those of a name far less often.
bool has_random_case(std::string_view token) {
    const auto uppers = std::count_if(token.begin(), token.end(), is_upper);
    const auto lowers = std::count_if(token.begin(), token.end(), is_lower);
    return std::ssize(token) > std::ptrdiff_t{kShortestId} && 2 * uppers >= lowers && 4 * lowers >= uppers &&
           uppers > 2;
}

bool is_id(std::string_view token) {
    if (token.size() < kShortestId || token.size() > kLongestId) {
        return false;
    }
    if (token.starts_with("0x") || has_random_case(token)) {
        return true;
    }
    if (std::all_of(token.begin(), token.end(), [](char c) { return is_hex(c) || c == '-'; })) {
        // Digits alone are a number or a date, unless there are more than any count needs.
        return token.size() >= 16 || std::any_of(token.begin(), token.end(), is_ascii_letter);
    }
    int changes = 0;
    for (std::size_t at = 1; at < token.size(); ++at) {
        changes += static_cast<int>(is_digit(token[at]) != is_digit(token[at - 1]));
    }
    return changes >= kLeastChanges;
}

// Removes the punctuation at the end of `text`, then one of `words` in any case. False if none is there.
bool remove_last(std::string_view& text, Words words) {
    for (int gap = 0; gap < 4 && !text.empty() && !is_alnum(text.back()); ++gap) {
        text.remove_suffix(1);
    }
    for (const std::string_view word : words) {
        if (text.size() >= word.size() &&
            std::equal(word.rbegin(), word.rend(), text.rbegin(), [](char a, char b) { return a == lower(b); })) {
            text.remove_suffix(word.size());
            return true;
        }
    }
    return false;
}

// Whether `before` ends like `request #`, `"trace_id": "`, `attempt number ` or `"elapsed_ms": `.
bool ends_with_label(std::string_view before) {
    remove_last(before, {"id", "no", "number", "count", "ms", "sec", "seconds"});
    return remove_last(before, {"request", "req", "trace", "attempt", "retry", "elapsed", "duration", "latency"});
}

// The next digit or, in a short text, the next capital that follows a small letter.
std::size_t find_candidate(std::string_view text, std::size_t from) {
    const std::size_t digit = find_digit(text, from);
    for (std::size_t at = from + 1; at < digit && text.size() <= kLongestSearched; ++at) {
        if (is_upper(text[at]) && is_lower(text[at - 1])) {
            return at;
        }
    }
    return digit;
}

}  // namespace

std::size_t find_digit(std::string_view text, std::size_t from) {
    constexpr std::uint64_t kOnes = 0x0101010101010101ULL;
    constexpr std::uint64_t kHighBits = 0x80 * kOnes;
    for (; from + sizeof(std::uint64_t) <= text.size(); from += sizeof(std::uint64_t)) {
        std::uint64_t word = 0;
        std::memcpy(&word, text.data() + from, sizeof word);
        // Digits become 0 to 9, and adding 118 sets the high bit of every other byte.
        word ^= '0' * kOnes;
        const std::uint64_t digits = ~(((word & ~kHighBits) + (118 * kOnes)) | word) & kHighBits;
        if (digits != 0) {
            return from + (static_cast<std::size_t>(std::countr_zero(digits)) / 8);
        }
    }
    while (from < text.size() && !is_digit(text[from])) {
        ++from;
    }
    return from;
}

std::string without_noise(std::string_view text) {
    std::string kept;
    kept.reserve(text.size());
    std::size_t copied = 0;
    int ids = 0;
    int labels = 0;
    for (std::size_t end = 0, start = 0; (start = find_candidate(text, end)) < text.size();) {
        const std::size_t previous_end = end;
        const bool is_number = is_digit(text[start]);
        end = token_end(text, start);
        while (start > previous_end && is_ascii_letter(text[start - 1])) {
            --start;
        }
        const std::string_view token = text.substr(start, end - start);
        const bool is_long = token.size() >= std::string_view("0:00:00").size();
        if ((is_long && (is_clock_time(token) || is_unix_time(token) || (is_id(token) && ++ids <= kMostIds))) ||
            is_duration(text.substr(start)) ||
            (is_number && ++labels <= kMostLabels && ends_with_label(text.substr(0, start)))) {
            kept.append(text.substr(copied, start - copied)).push_back('~');
            copied = end;
        }
    }
    return kept.append(text.substr(copied));
}

}  // namespace spinguard::tools
