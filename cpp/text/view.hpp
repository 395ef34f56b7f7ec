// A whole text that is read in place, in whichever width its owner stores code points.
#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include "symbol.hpp"

namespace spinguard {

using TextView =
    std::variant<std::span<const std::uint8_t>, std::span<const std::uint16_t>, std::span<const std::uint32_t>>;

// A stretch of symbols.
using Symbols = std::span<const Symbol>;

}  // namespace spinguard
