#include "frame_template.hpp"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>

namespace spinguard::wire {
namespace {

constexpr std::size_t kMaxDigits = 19;

// Each take_ function reads from the front of `rest`, and removes what it has read.

bool take_prefix(std::string_view& rest, std::string_view prefix) {
    if (!rest.starts_with(prefix)) {
        return false;
    }
    rest.remove_prefix(prefix.size());
    return true;
}

// What stands between the quotes of a string, with its escapes.
std::optional<std::string_view> take_string(std::string_view& rest) {
    if (!take_prefix(rest, "\"")) {
        return std::nullopt;
    }
    for (std::size_t at = 0; at < rest.size() && static_cast<unsigned char>(rest[at]) >= ' '; ++at) {
        if (rest[at] == '"') {
            const std::string_view content = rest.substr(0, at);
            rest.remove_prefix(at + 1);
            return content;
        }
        at += rest[at] == '\\' ? 1 : 0;
    }
    return std::nullopt;
}

bool take_volatile(std::string_view& rest) {
    if (rest.starts_with('"')) {
        const auto is_plain = [](char byte) { return byte != '\\' && static_cast<unsigned char>(byte) < 0x80; };
        const auto content = take_string(rest);
        return content && std::all_of(content->begin(), content->end(), is_plain);
    }
    std::size_t digits = 0;
    while (digits < rest.size() && rest[digits] >= '0' && rest[digits] <= '9') {
        ++digits;
    }
    const bool is_number = digits == 1 || (digits > 1 && digits <= kMaxDigits && rest.front() != '0');
    rest.remove_prefix(digits);
    return is_number;
}

// An escape of the form \uXXXX.
std::optional<std::uint32_t> take_code_unit(std::string_view& rest) {
    constexpr std::size_t kDigits = 4;
    std::uint32_t unit = 0;
    if (!take_prefix(rest, "\\u") || rest.size() < kDigits) {
        return std::nullopt;
    }
    const char* const digits = &rest.front();
    if (std::from_chars(digits, digits + kDigits, unit, 16).ptr != digits + kDigits) {
        return std::nullopt;
    }
    rest.remove_prefix(kDigits);
    return unit;
}

// The character that an escape, or a surrogate pair of two, stands for.
std::optional<std::uint32_t> take_escape(std::string_view& rest) {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    if (const std::size_t letter = kLetters.find(rest[1]); letter != std::string_view::npos) {
        rest.remove_prefix(2);
        return static_cast<std::uint32_t>(kMeanings[letter]);
    }
    const auto first = take_code_unit(rest);
    if (!first || *first < 0xD800 || *first > 0xDFFF) {
        return first;
    }
    const auto second = take_code_unit(rest);
    if (*first >= 0xDC00 || !second || *second < 0xDC00 || *second > 0xDFFF) {
        return std::nullopt;
    }
    return 0x10000 + ((*first - 0xD800) << 10U) + (*second - 0xDC00);
}

void append_utf8(std::uint32_t character, std::string& out) {
    int following = int{character >= 0x80} + int{character >= 0x800} + int{character >= 0x10000};
    const std::uint32_t lead = following == 0 ? 0 : 0xFF80U >> following;
    out += static_cast<char>(lead | (character >> (6 * following)));
    while (following-- > 0) {
        out += static_cast<char>(0x80U | ((character >> (6 * following)) & 0x3FU));
    }
}

// `content` is from take_string, so no backslash is its last byte unless it is itself escaped.
std::optional<std::string_view> unescaped(std::string_view content, std::string& buffer) {
    std::size_t escape = content.find('\\');
    if (escape == std::string_view::npos) {
        return content;
    }
    buffer.clear();
    for (; escape != std::string_view::npos; escape = content.find('\\')) {
        buffer += content.substr(0, escape);
        content.remove_prefix(escape);
        const auto character = take_escape(content);
        if (!character) {
            return std::nullopt;
        }
        append_utf8(*character, buffer);
    }
    return buffer += content;
}

}  // namespace

std::optional<std::string_view> text_in_frame(std::string_view frame_template, std::string_view frame,
                                              std::string& buffer) {
    std::optional<std::string_view> text;
    for (std::size_t slot = 0; (slot = frame_template.find('\0')) < frame_template.size();) {
        if (slot + 1 == frame_template.size() || !take_prefix(frame, frame_template.substr(0, slot))) {
            return std::nullopt;
        }
        if (frame_template[slot + 1] == kTextSlot) {
            const auto content = take_string(frame);
            if (!content || (text && text != content)) {
                return std::nullopt;
            }
            text = content;
        } else if (frame_template[slot + 1] != kVolatileSlot || !take_volatile(frame)) {
            return std::nullopt;
        }
        frame_template.remove_prefix(slot + 2);
    }
    return text && frame == frame_template ? unescaped(*text, buffer) : std::nullopt;
}

}  // namespace spinguard::wire
