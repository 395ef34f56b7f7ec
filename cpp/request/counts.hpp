// The counts that a prompt names: "100 times", "500 rows", "from 1 to 1500", "70 by 70", a schema's minItems.
//
// A number counts if the output bears it out, which needs no knowledge of the language: the output repeats the words
// that stand next to it, counts towards it, has rows of that width, or is records and the number is in the request's
// own sentences. Words that the lexicon knows let a number count in more places, or rule it out.
#pragma once

#include <span>

#include "mention.hpp"
#include "repetition.hpp"
#include "wording.hpp"

namespace spinguard {

class Counts {
public:
    Counts(const Repetition& repetition, const Wording& wording) : repetition_(repetition), wording_(wording) {}

    // `has_wording` tells whether the line has the words that the output repeats.
    void read(std::span<const Term> line, bool has_wording);

    // How many symbols of the repetition the prompt asks for. Call it after the last line.
    [[nodiscard]] double length() const;
    // The same by numbers that no known word makes counts.
    [[nodiscard]] double guessed_length() const;
    // How many copies the prompt asks for of whatever it shows or lists: "print it twice", "3 rows for each". At
    // least 1.
    [[nodiscard]] double copies() const { return copies_; }
    // Whether the last line plainly orders a number of records, as in "Give me 200 rows of test data".
    [[nodiscard]] bool ends_with_order() const { return ends_with_order_; }

private:
    // The longest length named near the start or the end of the prompt, where instructions stand.
    class Guess {
    public:
        void raise(Extent place, double length);
        [[nodiscard]] double length(Offset prompt_size) const;

    private:
        double early_ = 0;
        double late_ = 0;
        Offset late_end_ = 0;
    };

    bool weigh_bound(const Mention& mention);
    bool weigh_width(const Mention& mention);
    bool weigh_dimensions(const Mention& mention);
    bool weigh_range(const Mention& mention);
    void weigh_count(const Mention& mention);
    void weigh_order(const Mention& mention, double length, bool has_unit, bool is_records);
    void guess(const Mention& mention, double length);
    [[nodiscard]] bool is_repeated(const Mention& mention) const;

    const Repetition& repetition_;
    const Wording& wording_;

    // The longest length asked for, by what must be true for it to apply.
    double always_ = 0;
    double if_first_ = 0;   // The repetition opens the answer.
    double if_data_ = 0;    // Its records are data.
    double if_worded_ = 0;  // The prompt has most of its words.
    Guess if_verbatim_;     // The prompt has all of them, next to the count.
    Guess guess_;
    double copies_ = 1;
    bool ends_with_order_ = false;

    // Where the line begins. Lines with a bound are left out, since they are appended to what the user wrote.
    Offset place_ = 0;
    // Counts of the latest two lines, until it is known whether the words stand next to them.
    double in_this_line_ = 0;
    double in_last_line_ = 0;
    bool last_line_has_wording_ = false;
    // Of the present line.
    bool is_known_language_ = false;
};

}  // namespace spinguard
