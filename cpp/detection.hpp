#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/symbol.hpp"

namespace spinguard {

// Of two detections with one `end`, the kind listed first wins. The core makes none of the last two.
enum class Kind : std::uint8_t { periodic, variation, recycled, counting, salad, tool, server };
constexpr std::array<std::string_view, 7> kKindNames{"periodic", "variation", "recycled", "counting",
                                                     "salad",    "tool",      "server"};

// The most characters in a detection's sample.
constexpr Offset kMaxSample = 200;

struct Detection {
    Kind kind = Kind::periodic;
    Offset start = 0;
    Offset end = 0;
    // NOLINTBEGIN(readability-redundant-member-init): with them, a designated initialiser may leave these out.
    std::optional<Offset> period{};
    std::optional<Offset> repeats{};
    std::u32string unit{};
    // NOLINTEND(readability-redundant-member-init)

    bool operator==(const Detection&) const = default;
};

// In the order of `end`, and then of `kind`.
using Detections = std::vector<Detection>;

}  // namespace spinguard
