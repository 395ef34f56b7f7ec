// Finds the text in the bytes of an event that is like the one before it (python/spinguard/wire/template.py).
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace spinguard::wire {

// A template is a frame in which some JSON values are replaced by a slot: a zero byte and one of these letters.
inline constexpr char kTextSlot = 't';      // A string. If there are several, they must be the same.
inline constexpr char kVolatileSlot = 'v';  // A whole number, or an ASCII string without escapes.

// The text of `frame`, if all else in it is as in the template. Time is linear in the frame.
//
// The text is a view of `frame`, or of `buffer` if it had escapes. It is not checked to be UTF-8. What JSON forbids
// does not match, and neither does half a surrogate pair, which UTF-8 cannot hold.
std::optional<std::string_view> text_in_frame(std::string_view frame_template, std::string_view frame,
                                              std::string& buffer);

}  // namespace spinguard::wire
