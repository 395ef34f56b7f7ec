// What changes in a tool's result without telling anything: clock times, durations, ids and request counters.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace spinguard::tools {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_ascii_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// The position of the first digit from `from` on, or the size of `text` if there is none.
std::size_t find_digit(std::string_view text, std::size_t from);

// A copy of the UTF-8 `text` with a `~` for each piece of noise. Linear in its size.
std::string without_noise(std::string_view text);

}  // namespace spinguard::tools
