#include "rules.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <stdexcept>
#include <string>

#include "detection.hpp"

namespace spinguard {
namespace {

// A longer probe leaves fewer candidates to remember, and takes that much from the interval.
constexpr Offset kMaxProbe = 128;

// History beyond the longest unit buys longer intervals. It grows with the unit, so the cost per symbol does not.
Offset longest_interval(const Config& config) { return std::max(kBlock, config.max_unit / 10 / kBlock * kBlock); }

Band plan_band(const Rules& rules, Offset first, Offset last) {
    Offset matches = std::numeric_limits<Offset>::max();
    for (Offset period = first; period <= last; ++period) {
        matches = std::min(matches, rules.least_run(period) - period);
    }
    const Offset probe = std::clamp<Offset>(matches / 2, 1, kMaxProbe);
    return {.first = first,
            .last = last,
            .probe = probe,
            .interval = std::min(matches - probe + 1, longest_interval(rules.config))};
}

// Bands double in width. Neighbours that would be scanned about as often become one.
std::vector<Band> plan_bands(const Rules& rules) {
    std::vector<Band> bands;
    for (Offset first = rules.config.min_unit; first <= rules.config.max_unit; first *= 2) {
        const Band band = plan_band(rules, first, std::min((2 * first) - 1, rules.config.max_unit));
        if (!bands.empty() && bands.back().probe == band.probe && band.interval < 2 * bands.back().interval) {
            bands.back().last = band.last;
            bands.back().interval = std::min(bands.back().interval, band.interval);
        } else {
            bands.push_back(band);
        }
    }
    return bands;
}

}  // namespace

Rules::Rules(const Config& config, Alphabet alphabet)
    : config(config), alphabet(alphabet), thresholds(thresholds_of(config, alphabet)), history(kMaxSample + kBlock) {
    if (config.periodic) {
        bands = plan_bands(*this);
        history = config.max_unit + kMaxProbe + longest_interval(config);
    }
    if (config.use_prompt) {
        history = std::max(history, kRecentOutput + kLag);
    }
}

Rulebook::Rulebook(const Config& config) : text_(config, Alphabet::text), token_ids_(config, Alphabet::token_ids) {
    if (config.min_unit > config.max_unit) {
        throw std::invalid_argument("min_unit must be from 1 to max_unit (" + std::to_string(config.max_unit) +
                                    "), not " + std::to_string(config.min_unit));
    }
}

}  // namespace spinguard
