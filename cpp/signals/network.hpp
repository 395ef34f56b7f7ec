// The judge's model: a small neural network in whole numbers, so that its score is the same on every CPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "../text/symbol.hpp"
#include "measurements.hpp"

namespace spinguard {

template <std::size_t kIn, std::size_t kOut>
struct Layer {
    alignas(32) std::array<std::array<std::int16_t, kIn>, kOut> weights;
    std::array<std::int32_t, kOut> biases;
};

// The trainer sees to it that no sum can overflow.
struct Network {
    // A weight of 1 is 2**kWeightBits, and a unit's output is cut off at 0 and at kMaxOutput.
    static constexpr unsigned kWeightBits = 8;
    static constexpr int kMaxOutput = 4095;
    static constexpr std::size_t kFirst = 48;
    static constexpr std::size_t kSecond = 16;

    // For how many symbols the latest window is evidence of a runaway. Below 0 it speaks against one.
    [[nodiscard]] int score(const Measurements::Inputs& inputs) const;

    Layer<Measurements::kInputs, kFirst> first;
    Layer<kFirst, kSecond> second;
    Layer<kSecond, 1> last;
};

const Network& network_for(Alphabet alphabet);

}  // namespace spinguard
