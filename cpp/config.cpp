#include "config.hpp"

namespace spinguard {
namespace {

// For the sensitivities low, normal and high. bench/quality.py measures them.
// clang-format off
constexpr std::array<Thresholds, 3> kTextThresholds{{
    // run  third_copy  flood  filler   grid  variation  recycled  grace  blanks
    { 1800,        450,  3000,   4000, 16000,      5000,     4000,   120,   3000},
    { 1000,        125,  1800,   3400, 12000,      3500,     1900,   120,   2000},
    {  400,         20,   600,    600,  8000,      2500,     1500,   120,   1000},
}};
// Raw ids have no sentences and no whitespace, so three of the thresholds are never asked.
constexpr std::array<Thresholds, 3> kTokenThresholds{{
    {  700,        150,  1500,      0, 16000,         0,     3500,    50,      1},
    {  400,         50,   900,      0, 12000,         0,     1800,    50,      1},
    {  150,         10,   400,      0,  8000,         0,     1600,    50,      1},
}};
// clang-format on

}  // namespace

Thresholds thresholds_of(const Config& config, Alphabet alphabet) {
    const auto& table = alphabet == Alphabet::text ? kTextThresholds : kTokenThresholds;
    Thresholds thresholds = table.at(static_cast<std::size_t>(config.sensitivity));
    if (config.min_span) {
        const Offset usual = thresholds.run;
        for (Offset* price :
             {&thresholds.run, &thresholds.third_copy, &thresholds.flood, &thresholds.filler, &thresholds.grid}) {
            *price = *price * *config.min_span / usual;
        }
    }
    thresholds.variation = config.variation_span.value_or(thresholds.variation);
    return thresholds;
}

}  // namespace spinguard
