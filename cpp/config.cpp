#include "config.hpp"

namespace spinguard {
namespace {

// For the sensitivities low, normal and high. bench/quality.py measures them.
// clang-format off
constexpr std::array<Prices, 3> kTextPrices{{
    {.run = 1800, .third_copy = 450, .flood = 3000, .filler = 4000, .grid = 16000, .variation = 5000, .recycled = 4000, .blanks = 3000},
    {.run = 1000, .third_copy = 125, .flood = 1800, .filler = 3400, .grid = 12000, .variation = 3500, .recycled = 1900, .blanks = 2000},
    {.run =  400, .third_copy =  20, .flood =  600, .filler =  600, .grid =  8000, .variation = 2500, .recycled = 1500, .blanks = 1000},
}};
// Raw ids have no sentences and no whitespace.
constexpr std::array<Prices, 3> kTokenPrices{{
    {.run =  700, .third_copy = 150, .flood = 1500, .filler = 0, .grid = 16000, .variation = 0, .recycled = 4000, .blanks = 1},
    {.run =  400, .third_copy =  50, .flood =  900, .filler = 0, .grid = 12000, .variation = 0, .recycled = 2000, .blanks = 1},
    {.run =  150, .third_copy =  10, .flood =  300, .filler = 0, .grid =  8000, .variation = 0, .recycled = 1200, .blanks = 1},
}};
// clang-format on

}  // namespace

Prices prices_of(const Config& config, Alphabet alphabet) {
    const auto& table = alphabet == Alphabet::text ? kTextPrices : kTokenPrices;
    Prices prices = table.at(static_cast<std::size_t>(config.sensitivity));
    if (config.min_span) {
        const Offset usual = prices.run;
        for (Offset* price : {&prices.run, &prices.third_copy, &prices.flood, &prices.filler, &prices.grid}) {
            *price = *price * *config.min_span / usual;
        }
    }
    prices.variation = config.variation_span.value_or(prices.variation);
    return prices;
}

}  // namespace spinguard
