// A hash of the latest few symbols, for counting n-grams away from the per-token path.
#pragma once

#include <cstddef>
#include <cstdint>

#include "symbol.hpp"

namespace spinguard {

// 2**64 divided by the golden ratio. The top bits of a product with it are well mixed.
constexpr std::uint64_t kOddMultiplier = 0x9E3779B97F4A7C15U;

// In symbols: about three words, which is longer than a common phrase and shorter than most lines.
constexpr std::size_t kGramLength = 16;

// Each symbol shifts the hash, so that it has left it kGramLength symbols later.
constexpr std::uint64_t roll_gram(std::uint64_t hash, Symbol symbol) {
    return (hash << (64 / kGramLength)) + ((symbol + std::uint64_t{1}) * kOddMultiplier);
}

}  // namespace spinguard
