#include "network.hpp"

#include <algorithm>

#include "../support/simd.hpp"

namespace spinguard {
namespace {

constexpr Network kText =
#include "weights/text.inc"
    ;
constexpr Network kTokenIds =
#include "weights/token_ids.inc"
    ;

template <std::size_t kIn, std::size_t kOut>
std::array<int, kOut> sums_of(const Layer<kIn, kOut>& layer, const std::array<std::int16_t, kIn>& inputs) {
    std::array<int, kOut> sums;  // Filled right here.
    for (std::size_t unit = 0; unit < kOut; ++unit) {
        int sum = layer.biases[unit];
#pragma GCC unroll 1
        for (std::size_t i = 0; i < kIn; ++i) {
            sum += layer.weights[unit][i] * inputs[i];
        }
        sums[unit] = sum >> Network::kWeightBits;
    }
    return sums;
}

template <std::size_t kSize>
std::array<std::int16_t, kSize> rectified(const std::array<int, kSize>& sums) {
    std::array<std::int16_t, kSize> outputs;  // Filled right here.
    std::transform(sums.begin(), sums.end(), outputs.begin(),
                   [](int sum) { return static_cast<std::int16_t>(std::clamp(sum, 0, Network::kMaxOutput)); });
    return outputs;
}

}  // namespace

int Network::score(const Measurements::Inputs& inputs) const {
    return simd::run([&] { return sums_of(last, rectified(sums_of(second, rectified(sums_of(first, inputs)))))[0]; });
}

const Network& network_for(Alphabet alphabet) { return alphabet == Alphabet::text ? kText : kTokenIds; }

}  // namespace spinguard
