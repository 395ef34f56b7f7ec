// What the latest output repeats, as a reader would put it: records of some length, with these words, and perhaps a
// counter. It is worked out from the text alone, whichever signal fired.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "../detection.hpp"
#include "terms.hpp"

namespace spinguard {

// The shares of a text's terms, by hash. It tells one repetition from another.
class Signature {
public:
    Signature() = default;
    explicit Signature(const std::vector<Term>& terms);

    // From 0 to 1.
    [[nodiscard]] double overlap(const Signature& other) const;

private:
    std::array<std::uint8_t, 32> shares_{};
};

// A number that moves by the same step from record to record.
struct Counter {
    std::int64_t value;
    std::int64_t step;
    // The symbols from one step to the next.
    double spacing;
};

// A place in the message, and the number that a counter had there.
struct Origin {
    Offset place = 0;
    std::int64_t number = 0;
};

struct Repetition {
    // A label or a name has no more words than this, its keys included.
    static constexpr double kLabelWords = 4.5;
    // Text with no more different words than this is one record over and over.
    static constexpr Offset kFewWords = 40;
    // A list, a count or a counter of this many records is no passing remark.
    static constexpr int kManyRecords = 40;

    // `recent` is the output up to the end of the detection, and outlives the result.
    Repetition(const Detection& detection, Symbols recent, Alphabet alphabet);

    // Whether it began so early that it is the answer, and not something that happened on the way to it.
    [[nodiscard]] bool opens_the_answer() const;
    // The counter that has numbered the records one by one since about `origin`, or null.
    [[nodiscard]] const Counter* numbering(Origin origin) const;
    // Whether each step of the counter has a few words, and at most a score beside it.
    [[nodiscard]] bool is_label(const Counter& counter) const;
    [[nodiscard]] bool numbers_each_line(const Counter& counter) const;
    // Whether a record is a value or a row of data, and not a sentence.
    [[nodiscard]] bool is_data() const { return words == 0 || is_structured; }
    // Whether a record is data, or an answer is nothing but labels, names or commands.
    [[nodiscard]] bool is_list() const {
        return is_data() || ((words <= kLabelWords || !has_stop) && opens_the_answer());
    }

    Symbols text;
    std::vector<Term> terms;
    Signature signature;
    std::vector<Counter> counters;
    // Where in the message it began, and how far it has come.
    Offset start;
    Offset end;
    // The length of one record in symbols, or 0 if there are none to be seen.
    double record = 0;
    // The same, but of one object or row where the record is a cycle of several.
    double item = 0;
    // The mean length of a value between blanks or commas, with its separator.
    double cell = 0;
    // The cells in one record if it is a row of a grid, or else 0.
    double width = 0;
    // The lines of one record.
    double lines = 0;
    // The JSON objects in one record, at any depth.
    double objects = 0;
    // How many different words the text has, up to about 200.
    Offset vocabulary = 0;
    // The words in one record.
    double words = 0;
    // Whether it has words, and the punctuation of JSON, CSV, SQL values or markup.
    bool has_fields = false;
    // Whether it has that punctuation or that of code.
    bool is_structured = false;
    // Whether a sentence ends in it.
    bool has_stop = false;
    bool is_formula = false;
};

}  // namespace spinguard
