// The counts that a prompt names: "100 times", "500 rows", "from 1 to 1500", "70 by 70", a schema's minItems.
//
// A number counts only if the words around it make it a count, and if the output is the kind of thing that it counts.
#pragma once

#include <span>
#include <vector>

#include "repetition.hpp"
#include "wording.hpp"

namespace spinguard {

class Counts {
public:
    Counts(const Repetition& repetition, const Wording& wording);

    // `has_wording` tells whether the line has the words that the output repeats.
    void read(std::span<const Term> line, bool has_wording);

    // How many symbols of the repetition the prompt asks for. Call it after the last line.
    [[nodiscard]] double length() const;

private:
    // A number in its sentence.
    struct Mention;

    void weigh(const Mention& mention);
    bool weigh_bound(const Mention& mention);
    bool weigh_range(const Mention& mention);
    bool weigh_dimensions(const Mention& mention);
    void weigh_count(const Mention& mention);
    [[nodiscard]] bool is_repeated(const Mention& mention) const;

    const Repetition& repetition_;
    const Wording& wording_;
    std::vector<Counter> counters_;

    // The longest length asked for, by what must be true of the output for it to apply.
    double always_ = 0;
    double if_first_ = 0;     // The repetition opens the answer.
    double if_data_ = 0;      // Its records are data.
    double if_worded_ = 0;    // The prompt has most of its words.
    double if_verbatim_ = 0;  // The prompt has all of them, next to the count.
    // Counts of the latest two lines, until it is known whether the words stand next to them.
    double in_this_line_ = 0;
    double in_last_line_ = 0;
    bool last_line_has_wording_ = false;
};

}  // namespace spinguard
