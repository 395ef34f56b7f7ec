// Where to cut a loop out of a text so that what is left reads as if it had not happened.
#pragma once

#include "../detection.hpp"
#include "../text/view.hpp"

namespace spinguard {

// Whether a sentence or a line begins at `place`, the blanks before it included. So does the text.
bool is_sentence_break(Symbols text, Offset place);
// Whether `place` lies inside neither a word nor a character with its marks.
bool is_word_break(Symbols text, Offset place);

// Where the text before the repeats ends: after one whole copy of an exact unit, or before the sentence in which any
// other loop began. `text` may end before the loop does.
Offset end_before_repeats(Symbols text, const Detection& loop);

// The repeats of a loop whose whole extent is known, from one natural break to another.
Extent repeats_of(Symbols text, const Detection& loop);

}  // namespace spinguard
