#include "measurements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "../support/simd.hpp"
#include "shingles.hpp"

namespace spinguard {

class Measurements::Counts {
public:
    std::int16_t& operator[](Count count) { return values[static_cast<std::size_t>(count)]; }
    void set(Count count, int value) { (*this)[count] = static_cast<std::int16_t>(value); }
    std::array<std::int16_t, kCounts> values;
};

namespace {

using byte::within;

// The least novelty of a window that is plainly new, in percent. The last two are low because full tables hide news.
constexpr int kPlainlyNewPassages = 50;
constexpr int kPlainlyNewPhrases = 25;
constexpr int kPlainlyNewWords = 18;

bool is_blank(std::uint8_t b) { return b <= ' '; }
bool is_latin(std::uint8_t b) { return within(b | 0x20U, 'a', 'z'); }
bool is_other_letter(std::uint8_t b) { return within(b, byte::kFirstLetter, byte::kFirstWide - 1); }
bool is_wide(std::uint8_t b) { return within(b, byte::kFirstWide, byte::kFirstSign - 1); }

// GCC would turn a chain of comparisons into a bit test, which it cannot vectorise.
template <class... Bytes>
bool is_any(std::uint8_t b, Bytes... options) {
    std::uint8_t least = 0xFF;
    ((least = std::min(least, static_cast<std::uint8_t>(b ^ options))), ...);
    return least == 0;
}

// Tests are joined with & and |, because the branches of && and || would keep a loop out of vectors.
// NOLINTBEGIN(readability-implicit-bool-conversion, clang-diagnostic-bitwise-instead-of-logical)
bool ends_sentence(const std::uint8_t* at) {
    return (*at == byte::kFullStop) | (is_any(at[-1], '.', '!', '?') & is_blank(*at));
}

template <class Counts>
void count_characters(const std::uint8_t* bytes, Counts& counts) {
    const auto each = [&](Count count, auto test) {
        counts.set(count, count_positions([&](int i) { return test(bytes[i]); }));
    };
    each(Count::small_letters, [](std::uint8_t b) { return within(b, 'a', 'z'); });
    each(Count::capitals, [](std::uint8_t b) { return within(b, 'A', 'Z'); });
    each(Count::other_letters, [](std::uint8_t b) { return is_other_letter(b); });
    each(Count::wide_letters, [](std::uint8_t b) { return is_wide(b); });
    each(Count::other_signs, [](std::uint8_t b) { return b >= byte::kFirstSign; });
    each(Count::digits, [](std::uint8_t b) { return byte::is_digit(b); });
    each(Count::blanks, [](std::uint8_t b) { return is_blank(b); });
    each(Count::line_breaks, [](std::uint8_t b) { return b == '\n'; });
    each(Count::commas, [](std::uint8_t b) { return b == ','; });
    each(Count::quotes, [](std::uint8_t b) { return is_any(b, '"', '\''); });
    each(Count::brackets, [](std::uint8_t b) { return is_any(b, '(', '[', '{'); });
    each(Count::angle_brackets, [](std::uint8_t b) { return is_any(b, '<', '|'); });
    each(Count::arithmetic, [](std::uint8_t b) { return is_any(b, '=', '+', '*', '^'); });
    each(Count::backslashes, [](std::uint8_t b) { return is_any(b, '\\', '$'); });
    each(Count::underscores, [](std::uint8_t b) { return b == '_'; });
}

template <class Counts>
void count_neighbours(const std::uint8_t* bytes, Counts& counts) {
    // 0 for no letter, else one bit for each of the three classes of letters.
    std::array<std::uint8_t, Window::kContext + Window::kSize> all_scripts;  // Filled right here.
    std::uint8_t* const scripts = all_scripts.data() + Window::kContext;
    for (int i = -Window::kContext; i < Window::kSize; ++i) {
        const std::uint8_t b = bytes[i];
        scripts[i] =
            static_cast<std::uint8_t>((is_latin(b) ? 1 : 0) | (is_other_letter(b) ? 2 : 0) | (is_wide(b) ? 4 : 0));
    }
    const auto ends_word = [&](int i) { return (scripts[i] == 0) & (scripts[i - 1] != 0); };
    const auto each = [&](Count count, auto test) { counts.set(count, count_positions(test)); };
    each(Count::sentence_ends, [&](int i) { return ends_sentence(bytes + i); });
    each(Count::padding, [&](int i) { return is_blank(bytes[i]) & is_blank(bytes[i - 1]); });
    each(Count::doubled, [&](int i) { return bytes[i] == bytes[i - 1]; });
    each(Count::word_ends, ends_word);
    each(Count::short_words,
         [&](int i) { return ends_word(i) & ((scripts[i - 2] == 0) | (scripts[i - 3] == 0) | (scripts[i - 4] == 0)); });
    each(Count::inner_capitals, [&](int i) { return within(bytes[i], 'A', 'Z') & within(bytes[i - 1], 'a', 'z'); });
    each(Count::script_changes, [&](int i) {
        const std::uint8_t two_back = scripts[i - 2];
        const std::uint8_t one_back = scripts[i - 1];
        const std::uint8_t before = one_back != 0 ? one_back : two_back;
        return (scripts[i] != 0) & (before != 0) & (before != scripts[i]);
    });
}

// How many symbols follow the window's last sentence end or line break. The window must have one.
int after_last_stop(const std::uint8_t* bytes) {
    PerPosition<std::uint8_t> distances;  // Filled right here.
    for (int i = 0; i < Window::kSize; ++i) {
        const bool stop = ends_sentence(bytes + i) | (bytes[i] == '\n');
        distances[i] = static_cast<std::uint8_t>((Window::kSize - 1 - i) | (stop ? 0 : 0xFF));
    }
    std::uint8_t least = 0xFF;
    for (const std::uint8_t distance : distances) {
        least = std::min(least, distance);
    }
    return least;
}
// NOLINTEND(readability-implicit-bool-conversion, clang-diagnostic-bitwise-instead-of-logical)

}  // namespace

void Measurements::read(const Window& window, Lookahead& lookahead) {
    simd::run([&] { update(window, lookahead); });
}

void Measurements::count_novelty(const Window& window, Counts& counts, Lookahead& lookahead) {
    lookahead.step();
    const Shingles shingles(window);
    const auto [passages, without_digit, lines, templates] = samples_.read(window, shingles, lookahead);
    counts.set(Count::new_passages, passages.share(passages.unseen));
    counts.set(Count::new_passages_without_digit, passages.share(without_digit));
    counts.set(Count::passages_under_twice, passages.share(passages.under_twice));
    counts.set(Count::passages_under_seven_times, passages.share(passages.under_seven_times));
    counts.set(Count::new_lines, lines.share(lines.unseen));
    counts.set(Count::lines_under_twice, lines.share(lines.under_twice));
    counts.set(Count::lines_under_four_times, lines.share(lines.under_four_times));
    counts.set(Count::lines_under_seven_times, lines.share(lines.under_seven_times));
    counts.set(Count::new_templates, templates.share(templates.unseen));
    counts.set(Count::templates_under_twice, templates.share(templates.under_twice));
    counts.set(Count::templates_under_four_times, templates.share(templates.under_four_times));
    counts.set(Count::templates_under_seven_times, templates.share(templates.under_seven_times));

    const auto older = [](const PerPosition<std::uint8_t>& ages, std::uint8_t windows) {
        return count_positions([&](int i) { return ages[i] > windows; });
    };
    lookahead.step();
    const auto words = words_.ages(shingles.words());
    lookahead.step();
    counts.set(Count::words_not_in_0, older(words, 0));
    counts.set(Count::words_not_in_1, older(words, 1));
    counts.set(Count::words_not_in_4, older(words, 4));
    counts.set(Count::words_not_in_16, older(words, 16));
    counts.set(Count::words_not_in_64, older(words, 64));
    lookahead.step();
    const auto phrases = phrases_.ages(shingles.phrases());
    counts.set(Count::phrases_not_in_0, older(phrases, 0));
    counts.set(Count::phrases_not_in_2, older(phrases, 2));
    counts.set(Count::phrases_not_in_8, older(phrases, 8));
    counts.set(Count::phrases_not_in_32, older(phrases, 32));

    lookahead.step();
    const Numbers::Counts moves = numbers_.read(window, shingles);
    std::copy(moves.begin(), moves.end(), &counts[Count::first_numbers]);
}

void Measurements::update(const Window& window, Lookahead& lookahead) {
    Counts counts;  // Filled right here.
    count_novelty(window, counts, lookahead);
    lookahead.step();
    count_characters(window.bytes(), counts);
    lookahead.step();
    count_neighbours(window.bytes(), counts);
    lookahead.step();

    // An average moves by 1 / 2**shift of the way. It moves further at first, so that it needs no starting value.
    constexpr std::array<int, 3> kShifts{0, 2, 4};
    std::int16_t* value = values_.data();
    for (const int settled : kShifts) {
        const int shift = std::min(settled, static_cast<int>(std::bit_width(windows_)));
        for (std::size_t i = 0; i < kCounts; ++i) {
            value[i] = static_cast<std::int16_t>(value[i] + (((counts.values[i] * kScale) - value[i]) >> shift));
        }
        value += kCounts;
    }
    windows_ = static_cast<std::uint8_t>(std::min(windows_ + 1, 1 << kShifts.back()));

    for (const auto [count, weight] : kStreakRules) {
        const int kept = std::max(0, Window::kSize - (counts[count] * weight));
        *value = static_cast<std::int16_t>(std::min(kLongest, *value + Window::kSize) * kept / Window::kSize);
        ++value;
    }
    const bool stopped = counts[Count::sentence_ends] + counts[Count::line_breaks] > 0;
    *value = static_cast<std::int16_t>(stopped ? after_last_stop(window.bytes())
                                               : std::min(kLongest, *value + Window::kSize));
}

// A float holds these numbers exactly and its root is correctly rounded, so the result is the same on every CPU.
Measurements::Inputs Measurements::inputs() const {
    return simd::run([&] {
        Inputs roots;  // Filled right here.
        for (std::size_t i = 0; i < kInputs; ++i) {
            roots[i] = static_cast<std::int16_t>(static_cast<int>(std::sqrt(static_cast<float>(4 * values_[i]))));
        }
        return roots;
    });
}

bool Measurements::plainly_new() const {
    const auto latest = [&](Count count) { return percent(static_cast<std::size_t>(count)); };
    return latest(Count::new_passages) >= kPlainlyNewPassages &&
           latest(Count::phrases_not_in_8) >= kPlainlyNewPhrases &&
           latest(Count::words_not_in_16) >= kPlainlyNewWords && unpunctuated() < 2 * Window::kSize;
}

int Measurements::streak(Count count, int weight) const {
    const auto* const rule = std::find(kStreakRules.begin(), kStreakRules.end(), StreakRule{count, weight});
    return values_[(3 * kCounts) + static_cast<std::size_t>(rule - kStreakRules.begin())];
}

}  // namespace spinguard
