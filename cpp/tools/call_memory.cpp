#include "call_memory.hpp"

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "../support/bits.hpp"
#include "noise.hpp"

namespace spinguard::tools {
namespace {

// Bytes at each end of a result in which noise is looked for. Numbers are followed in results no longer than both.
constexpr std::size_t kResultEdge = 4096;
// Bytes of a call that are read word by word. A longer call that is new holds content, so it has new words.
constexpr std::size_t kLongestWording = 1024;
// Bytes of a result in which echoes of the call are looked for: a message, not a listing.
constexpr std::size_t kLongestMessage = 400;

// Keeps the digests of different things apart in one set.
enum Salt : std::uint8_t { kCall = 1, kCallAgain, kPair, kResult, kGist, kOutline, kForm };

constexpr bool is_word_byte(char c) { return is_digit(c) || is_ascii_letter(c) || (c & 0x80) != 0; }

// Calls `visit` with each run of letters and digits.
template <class Visit>
void for_each_word(std::string_view text, const Visit& visit) {
    for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
        for (end = start; end < text.size() && is_word_byte(text[end]);) {
            ++end;
        }
        if (end > start) {
            visit(text.substr(start, end - start));
        }
    }
}

// The digest of `text` with all its numbers read as one and the same.
std::uint64_t outline_of(std::string_view text, std::uint64_t seed) {
    for (std::size_t at = 0; at < text.size();) {
        const std::size_t digit = find_digit(text, at);
        seed = digest(text.substr(at, digit - at), seed);
        for (at = digit; at < text.size() && (is_digit(text[at]) || text[at] == '.' || text[at] == ',');) {
            ++at;
        }
    }
    return seed;
}

// `message` without the words whose digests are in `echoes`.
std::string without_echoes(std::string_view message, const std::vector<std::uint64_t>& echoes) {
    std::string kept;
    std::size_t copied = 0;
    for_each_word(message, [&](std::string_view word) {
        if (std::find(echoes.begin(), echoes.end(), digest(word)) != echoes.end()) {
            const auto start = static_cast<std::size_t>(word.data() - message.data());
            kept.append(message.substr(copied, start - copied));
            copied = start + word.size();
        }
    });
    return kept.append(message.substr(copied));
}

// `result` without the noise at its two ends.
std::string clean(std::string_view result) {
    if (result.size() <= 2 * kResultEdge) {
        return without_noise(result);
    }
    const std::size_t tail = result.size() - kResultEdge;
    return without_noise(result.substr(0, kResultEdge))
        .append(result.substr(kResultEdge, tail - kResultEdge))
        .append(without_noise(result.substr(tail)));
}

std::string_view trimmed(std::string_view line) {
    while (!line.empty() && (line.back() == ' ' || line.back() == '\r')) {
        line.remove_suffix(1);
    }
    return line;
}

}  // namespace

std::uint64_t digest(std::string_view text, std::uint64_t seed) {
    const auto word = [&](std::size_t at) {
        std::uint64_t value = 0;
        std::memcpy(&value, text.data() + at, sizeof value);
        return value;
    };
    // Each step is a bijection whose high bits flow back down. Independent lanes hide its latency.
    const auto step = [](std::uint64_t state, std::uint64_t value) {
        state = (state ^ value) * 0x9E3779B97F4A7C15ULL;
        return state ^ (state >> 29U);
    };
    constexpr std::size_t kLanes = 4;
    constexpr std::size_t kWord = sizeof(std::uint64_t);
    std::uint64_t state = step(seed + 1, text.size() << 8U);
    std::size_t at = 0;
    if (text.size() >= 2 * kLanes * kWord) {
        std::array<std::uint64_t, kLanes> lanes{state, state + 1, state + 2, state + 3};
        while (at + (kLanes * kWord) <= text.size()) {
            for (std::uint64_t& lane : lanes) {
                lane = step(lane, word(at));
                at += kWord;
            }
        }
        for (const std::uint64_t lane : lanes) {
            state = step(mix(state), lane);
        }
    }
    for (; at + kWord <= text.size(); at += kWord) {
        state = step(state, word(at));
    }
    std::uint64_t tail = 0;
    if (text.size() >= kWord) {
        tail = word(text.size() - kWord);
    } else {
        for (const char byte : text) {
            tail = (tail << 8U) | static_cast<std::uint8_t>(byte);
        }
    }
    return mix(step(mix(state), tail));
}

double CallMemory::add_lines(std::string_view text) {
    // A result in JSON has its line breaks escaped.
    const std::string_view separator = text.find('\n') == std::string_view::npos ? "\\n" : "\n";
    std::size_t all = 0;
    std::size_t fresh = 0;
    for (std::size_t start = 0, end = 0; start < text.size(); start = end + separator.size()) {
        end = std::min(separator.size() == 1 ? text.find('\n', start) : text.find(separator, start), text.size());
        const std::string_view line = trimmed(text.substr(start, end - start));
        all += line.size();
        fresh += lines_.add(digest(line)) ? line.size() : 0;
    }
    return all == 0 ? 0 : static_cast<double>(fresh) / static_cast<double>(all);
}

Reading CallMemory::read(std::string_view call, std::string_view result) {
    Reading reading{.call = digest(call)};
    const auto note = [&](Fact fact, bool holds) { reading.facts |= holds ? unsigned{fact} : 0U; };
    const auto is_known = [&](Salt salt, std::uint64_t value) { return !digests_.add(mix(value + salt)); };

    const bool known_call = is_known(kCall, reading.call);
    note(kKnownCall, known_call);
    note(kHabitualCall, known_call && is_known(kCallAgain, reading.call));
    note(kNewWords, !known_call && call.size() > kLongestWording);

    const bool is_message = result.size() <= kLongestMessage;
    std::vector<std::uint64_t> echoes;
    echoes.reserve(is_message ? std::min(call.size(), kLongestWording) / 2 : 0);
    if (!known_call || is_message) {
        for_each_word(call.substr(0, kLongestWording), [&](std::string_view word) {
            const std::uint64_t exact = digest(word);
            if (is_message) {
                echoes.push_back(exact);
            }
            if (words_.add(exact)) {
                // probe7 is a new number, and a new word only the first time that a probe is numbered.
                const bool numbered = find_digit(word, 0) < word.size();
                const bool is_word = !numbered || (!is_digit(word[0]) && words_.add(outline_of(word, kOutline)));
                note(is_word ? kNewWords : kNewNumbers, true);
            }
        });
    }

    const std::uint64_t exact = digest(result);
    note(kKnownResult, is_known(kResult, exact));
    note(kKnownPair, is_known(kPair, mix(reading.call) ^ exact));

    const std::string text = is_message ? without_echoes(clean(result), echoes) : clean(result);
    reading.gist = digest(text);
    const bool known_gist = is_known(kGist, reading.gist);
    note(kKnownGist, known_gist);
    const double new_share = add_lines(text);
    reading.new_share = known_gist ? 0 : new_share;
    if (known_call && result.size() <= 2 * kResultEdge) {
        reading.outline = outline_of(text, reading.call);
        note(kKnownOutline, is_known(kOutline, reading.outline));
    }
    if (is_message) {
        note(kKnownForm, is_known(kForm, outline_of(text, kForm)));
    }
    return reading;
}

}  // namespace spinguard::tools
