#include "config.hpp"

namespace spinguard {
namespace {

// For the sensitivities low, normal and high. bench/quality.py measures them.
// clang-format off
constexpr std::array<Prices, 3> kTextPrices{{
    // run  third_copy  flood  filler   grid  variation  recycled  grace  blanks
    { 1800,        450,  3000,   4000, 16000,      5000,     4000,   120,   3000},
    { 1000,        125,  1800,   3400, 12000,      3500,     1900,   120,   2000},
    {  400,         20,   600,    600,  8000,      2500,     1500,   120,   1000},
}};
// Raw ids have no sentences and no whitespace, so three of the prices are never asked.
constexpr std::array<Prices, 3> kTokenPrices{{
    {  700,        150,  1500,      0, 16000,         0,     3500,    50,      1},
    {  400,         50,   900,      0, 12000,         0,     1800,    50,      1},
    {  150,         10,   400,      0,  8000,         0,     1600,    50,      1},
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
