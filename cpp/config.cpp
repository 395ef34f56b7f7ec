#include "config.hpp"

#include <algorithm>

namespace spinguard {
namespace {

// For the sensitivities low, normal and high. bench/train.py and bench/quality.py measure them.
// clang-format off
constexpr std::array<Thresholds, 3> kTextThresholds{{
    // run  third_copy  flood  filler   grid  record  late_run  evidence  late_evidence
    { 1800,        450,  3000,   4000, 16000,   8000,     4500,     4608,          6400},
    {  920,        125,  1800,   3400, 12000,   4500,     3000,     3200,          4608},
    {  400,         20,   600,    600,  8000,   1500,      400,     1792,          2816},
}};
// Raw ids have no sentences and no records, so those two are never asked.
constexpr std::array<Thresholds, 3> kTokenThresholds{{
    {  700,        150,  1500,      0, 16000,      0,     1500,     1024,          1792},
    {  400,         50,   900,      0, 12000,      0,     1000,      768,          1280},
    {  150,         10,   400,      0,  8000,      0,      150,      512,          1024},
}};
// clang-format on

// Lists of similar things restate themselves too, and the literal rule has nothing but length to tell them apart by.
constexpr std::array<Offset, 3> kLiteralSpans{5000, 3500, 2500};

}  // namespace

Thresholds thresholds_of(const Config& config, Alphabet alphabet) {
    const auto level = static_cast<std::size_t>(config.sensitivity);
    Thresholds chosen = (alphabet == Alphabet::text ? kTextThresholds : kTokenThresholds).at(level);
    const Offset usual = chosen.run;
    for (Offset* length :
         {&chosen.run, &chosen.third_copy, &chosen.flood, &chosen.filler, &chosen.grid, &chosen.record}) {
        *length = *length * config.min_span.value_or(usual) / usual;
        *length = std::min(*length, config.max_span.value_or(*length));
    }
    // A Config that names its run means it, wherever the run begins.
    chosen.late_run = config.min_span ? 0 : std::min(chosen.late_run, config.max_span.value_or(chosen.late_run));
    chosen.variation_evidence = std::max<Offset>(config.variation_span.value_or(chosen.late_evidence), 1);
    chosen.literal = config.variation_span.value_or(kLiteralSpans.at(level));
    return chosen;
}

}  // namespace spinguard
