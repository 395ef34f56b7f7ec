#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "symbol.hpp"

namespace spinguard {

// Of two detections with one `end`, the kind listed first wins.
enum class Kind : std::uint8_t { periodic, variation, recycled, tool };
constexpr std::array<std::string_view, 4> kKindNames{"periodic", "variation", "recycled", "tool"};

// The most characters in a detection's sample.
constexpr Offset kMaxSample = 200;

struct Detection {
    Kind kind = Kind::periodic;
    Offset start = 0;
    Offset end = 0;
    std::optional<Offset> period;
    std::optional<Offset> repeats;
    std::u32string unit;

    bool operator==(const Detection&) const = default;
};

}  // namespace spinguard
