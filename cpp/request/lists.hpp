// The lists that a prompt holds. A request to label, convert or translate one asks for a record for each item, in
// words that the prompt need not show.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "repetition.hpp"
#include "wording.hpp"

namespace spinguard {

class Lists {
public:
    void read(Symbols text, std::span<const Term> line);
    // Call it once, after the last line.
    void finish();

    // How many symbols of the repetition the lists account for.
    [[nodiscard]] double length(const Repetition& repetition, const Wording& wording) const;

private:
    // How the items of a list are told apart. Where several ways find one list, the first is the most exact.
    enum class Form : std::uint8_t { numbered, array, lines, repeats };

    // A place in the prompt.
    struct Mark {
        Offset symbols = 0;
        Offset terms = 0;
        // The terms that end a run of three that has been seen before.
        Offset stale_terms = 0;
    };
    // A list that may go on. `key` is what its next item must match.
    struct Run {
        std::int64_t key = -1;
        Offset items = 0;
        Offset gap = 0;
        Mark first;
        Mark last;
    };
    struct List {
        Form form;
        Offset items;
        Mark first;
        Mark last;

        [[nodiscard]] Offset size() const { return last.symbols - first.symbols; }
    };

    void follow_numbers(std::int64_t value);
    void follow_arrays(const Term& term);
    void follow_repeats(const Term& term);
    void follow_lines(std::span<const Term> line);
    void close_lines();
    void note_cue();
    void open(Run& run, std::int64_t key) const;
    void extend(Run& run) const;
    void close(Form form, const Run& run);
    [[nodiscard]] bool has_cue(const List& list) const;
    [[nodiscard]] bool has_better_form(const List& list) const;
    [[nodiscard]] bool is_subject(const List& list) const;
    [[nodiscard]] bool is_whole_request(const List& list) const;
    [[nodiscard]] bool is_translated(const List& list, const Repetition& repetition) const;
    [[nodiscard]] double lines_per_item(const List& list, const Repetition& repetition) const;

    // How many runs are followed at once.
    static constexpr std::size_t kNumberedRuns = 256;
    static constexpr std::size_t kRepeatRuns = 1024;

    Mark now_;
    bool at_line_start_ = true;
    std::vector<Run> numbered_ = std::vector<Run>(kNumberedRuns);
    std::vector<Run> repeats_ = std::vector<Run>(kRepeatRuns);
    std::array<std::uint32_t, 2> last_terms_{};
    std::vector<Run> brackets_;
    Run lines_;
    Offset blocks_ = 0;
    Offset blank_lines_ = 0;
    // Where words such as "each" and "translate" stand.
    std::vector<Offset> cues_;
    std::vector<List> lists_;
};

}  // namespace spinguard
