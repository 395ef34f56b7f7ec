#include "config.hpp"

namespace spinguard {
namespace {

// By sensitivity. bench/quality.py measures them.
constexpr std::array<Prices, 3> kTextPrices{{
    {.run = 1800, .third_copy = 450, .flood = 3000, .filler = 4000, .grid = 16000, .variation = 5000, .recycled = 4000},
    {.run = 1000, .third_copy = 125, .flood = 1800, .filler = 3400, .grid = 12000, .variation = 2500, .recycled = 2000},
    {.run = 400, .third_copy = 20, .flood = 600, .filler = 600, .grid = 8000, .variation = 2000, .recycled = 1500},
}};
constexpr std::array<Prices, 3> kTokenPrices{{
    {.run = 700, .third_copy = 150, .flood = 1500, .filler = 1500, .grid = 16000, .variation = 0, .recycled = 4000},
    {.run = 400, .third_copy = 50, .flood = 900, .filler = 900, .grid = 12000, .variation = 0, .recycled = 2000},
    {.run = 150, .third_copy = 10, .flood = 300, .filler = 300, .grid = 8000, .variation = 0, .recycled = 1200},
}};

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
