// What the judge knows of a stream: counts over each window, their moving averages, and the lengths of streaks.
// docs/model.md lists them, and tests/support/measurements.py is their plain form.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "../support/prefetch.hpp"
#include "../text/window.hpp"
#include "novelty.hpp"
#include "numbers.hpp"

namespace spinguard {

// Each is from 0 to Window::kSize: a number of positions, or a share of samples on that scale.
enum class Count : std::uint8_t {
    // Samples that were met before not at all, or fewer times than the name says. novelty.hpp has the three kinds.
    new_passages,
    new_passages_without_digit,
    passages_under_twice,
    passages_under_seven_times,
    new_lines,
    lines_under_twice,
    lines_under_four_times,
    lines_under_seven_times,
    new_templates,
    templates_under_twice,
    templates_under_four_times,
    templates_under_seven_times,
    // 5-grams and 15-grams that are neither earlier in this window nor in as many before it as the name says.
    words_not_in_0,
    words_not_in_1,
    words_not_in_4,
    words_not_in_16,
    words_not_in_64,
    phrases_not_in_0,
    phrases_not_in_2,
    phrases_not_in_8,
    phrases_not_in_32,
    // In the order of Numbers::Move.
    first_numbers,
    same_numbers,
    numbers_in_step,
    numbers_in_direction,
    numbers_that_turn,
    // Classes of characters.
    small_letters,
    capitals,
    other_letters,
    wide_letters,
    other_signs,
    digits,
    blanks,
    line_breaks,
    sentence_ends,
    commas,
    quotes,
    brackets,
    angle_brackets,
    arithmetic,
    backslashes,
    underscores,
    // Characters among their neighbours.
    padding,
    doubled,
    word_ends,
    short_words,
    inner_capitals,
    script_changes,
};
constexpr std::size_t kCounts = static_cast<std::size_t>(Count::script_changes) + 1;

// A streak is the length, in symbols, of the latest stretch in which one count has stayed low. A window takes away the
// share count * weight / Window::kSize of it, so `weight` says how strict it is.
struct StreakRule {
    Count count;
    int weight;

    bool operator==(const StreakRule&) const = default;
};
constexpr auto kStreakRules = std::to_array<StreakRule>({
    {Count::new_passages, 1},
    {Count::new_passages, 4},
    {Count::new_passages_without_digit, 1},
    {Count::new_passages_without_digit, 4},
    {Count::new_lines, 1},
    {Count::new_lines, 2},
    {Count::lines_under_twice, 1},
    {Count::lines_under_four_times, 1},
    {Count::new_templates, 1},
    {Count::new_templates, 2},
    {Count::templates_under_four_times, 1},
    {Count::words_not_in_16, 1},
    {Count::words_not_in_16, 4},
    {Count::words_not_in_16, 16},
    {Count::words_not_in_64, 32},
    {Count::phrases_not_in_8, 1},
    {Count::phrases_not_in_8, 4},
    {Count::phrases_not_in_32, 16},
    {Count::numbers_that_turn, 32},
});

class Measurements {
public:
    // The model's inputs: each count as it is, over about 4 windows and over about 16, then the streaks, and last the
    // symbols since a sentence or line ended. Each is a square root from 0 to 256, which spreads the small values.
    static constexpr std::size_t kInputs = (3 * kCounts) + kStreakRules.size() + 1;
    using Inputs = std::array<std::int16_t, kInputs>;
    // An average is kept as this multiple of a count, and a length is cut off at what a whole window then comes to.
    static constexpr int kScale = 64;
    static constexpr int kLongest = kScale * Window::kSize;

    // Takes the next full window.
    void read(const Window& window, Lookahead& lookahead);

    [[nodiscard]] Inputs inputs() const;
    // Whether the latest window is new text in sentences or lines, as most are. The model is not asked about those.
    [[nodiscard]] bool plainly_new() const;

    // A count's average over about 4 windows, in percent of a window.
    [[nodiscard]] int recent_percent(Count count) const { return percent(kCounts + static_cast<std::size_t>(count)); }
    // The arguments are those of one of kStreakRules.
    [[nodiscard]] int streak(Count count, int weight) const;
    [[nodiscard]] int unpunctuated() const { return values_.back(); }

private:
    class Counts;
    void count_novelty(const Window& window, Counts& counts, Lookahead& lookahead);
    void update(const Window& window, Lookahead& lookahead);
    [[nodiscard]] int percent(std::size_t index) const { return values_[index] * 100 / kLongest; }

    // The windows read, up to the number after which the averages have settled.
    std::uint8_t windows_ = 0;
    std::array<std::int16_t, kInputs> values_{};
    Numbers numbers_;
    Recency<12> words_;
    Recency<11> phrases_;
    Samples samples_;
};

}  // namespace spinguard
