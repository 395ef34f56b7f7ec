// How long a periodic run must be, given what its unit is made of. The less a unit says, the more often a good answer
// repeats it, so the evidence is scaled to the content and nothing is exempt unless the Config says so.
#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <string_view>

#include "../rules.hpp"
#include "../text/history.hpp"

namespace spinguard {

// Gives the length for units that end at the newest symbol. It is the same for every rotation of a unit, so it holds
// while the run lasts, and a unit never needs a longer run than several copies of it do.
class RequiredLength {
public:
    static constexpr Offset kNever = std::numeric_limits<Offset>::max() / 2;

    RequiredLength(const Rules& rules, const History& history) : rules_(rules), history_(history) {}

    // Periods must be asked in rising order. All calls together take O(the last period).
    Offset of(Offset period);

private:
    // The widest unit that counts as one word, in columns.
    static constexpr Offset kWordColumns = 16;
    // A unit of raw ids is taken to have no words if it has few different ones: a quarter of its length, within these.
    static constexpr std::size_t kFewestIds = 8;
    static constexpr std::size_t kFewIds = 16;
    // Rows without words must repeat this often, within the lengths for a flood and for a grid.
    static constexpr Offset kGridRows = 100;
    // A record has a separator for at most this many characters. Prose has a comma for about 60.
    static constexpr Offset kFilledPerSeparator = 10;

    void survey(Offset period);
    [[nodiscard]] bool says_something(Offset period) const;
    [[nodiscard]] bool has_any(std::string_view signs) const;
    [[nodiscard]] bool is_record() const;
    bool repeats_one_word(Offset period);

    const Rules& rules_;
    const History& history_;

    // What the newest `surveyed_` symbols are made of.
    Offset surveyed_ = 0;
    Traits any_ = 0;
    // Those that are not blank, and the separators among them.
    Offset filled_ = 0;
    Offset separators_ = 0;
    std::array<bool, 128> ascii_{};
    bool all_ignored_ = true;
    std::array<Symbol, kFewIds + 1> ids_{};
    std::size_t id_count_ = 0;
    Offset columns_ = 0;
    // The newest `word_` symbols fit in a word, and the newest word_runs_[n] have period n (0 until measured).
    Offset word_ = 0;
    std::array<Offset, kWordColumns + 1> word_runs_{};
};

}  // namespace spinguard
