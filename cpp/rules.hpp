// A Config worked out for the signals: immutable, and shared by every stream that uses it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "config.hpp"

namespace spinguard {

// How many symbols before the end of a detection are compared with the prompt: enough for a few long records.
constexpr Offset kRecentOutput = 4096;

// The most symbols that the signals read at once. A guard gathers them, and every multiple of this ends a block. So an
// ordinary stream needs its detector's memory only that often.
constexpr Offset kBlock = 256;
// A verdict comes fewer than this many symbols after its end.
constexpr Offset kLag = 64;

// Periods that are scanned together. A scan notes the periods whose last `probe` symbols match; no other period of
// the band can fire within the next `interval` symbols.
struct Band {
    Offset first;
    Offset last;
    Offset probe;
    Offset interval;
};

struct Rules {
    // So many symbols of a message ask for one more of a run, or of the judge's evidence.
    static constexpr Offset kSymbolsPerRun = 10;
    static constexpr Offset kSymbolsPerEvidence = 16;

    Rules(const Config& config, Alphabet alphabet);

    // The length at which a run of this period fires if its unit needs the shortest run.
    [[nodiscard]] Offset least_run(Offset period) const {
        return std::max({config.min_repeats * period, (2 * period) + thresholds.third_copy, thresholds.run});
    }

    // The longer a message, the more a wrong stop throws away, the less of it a wait adds, and the more chances a good
    // one has had to look like a loop. So both signals grow more patient.
    [[nodiscard]] Offset least_run_from(Offset start) const {
        return std::min(start / kSymbolsPerRun, thresholds.late_run);
    }
    [[nodiscard]] Offset evidence_at(Offset end) const {
        return std::min(thresholds.evidence + (end / kSymbolsPerEvidence), thresholds.late_evidence);
    }

    Config config;
    Alphabet alphabet;
    Thresholds thresholds;
    std::vector<Band> bands;
    // How many symbols a stream keeps. It is the same for both alphabets.
    Offset history;
};

// A stream's first input decides which of the two it follows.
class Rulebook {
public:
    // The fields must be within their ranges. Throws std::invalid_argument if they contradict one another.
    explicit Rulebook(const Config& config);

    [[nodiscard]] const Rules& of(Alphabet alphabet) const { return alphabet == Alphabet::text ? text_ : token_ids_; }

private:
    Rules text_;
    Rules token_ids_;
};

}  // namespace spinguard
