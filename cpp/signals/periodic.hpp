// Exact repetition: the symbols at which the tail is a periodic run of the length required for its unit.
//
// A period that has just failed cannot fire until it has matched many times in a row, so most symbols need no scan. A
// band of periods is scanned after its interval, or at the very symbol at which one of its live candidates would fire.
// A scan takes O(max_unit), and between scans a symbol costs nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "../rules.hpp"
#include "../text/history.hpp"
#include "signal.hpp"

namespace spinguard {

class Periodic {
public:
    struct Run {
        Offset period;
        Offset length;
    };

    // After a run has fired, none does for this many symbols. It bounds the work on a loop that is read to its end.
    static constexpr Offset kPause = 256;

    // In symbols. A flood that is broken off more often than this is no matter for this signal.
    static constexpr Offset kSettled = 512;

    // The first intervals are cut short by `phase` parts in kPhases, so that streams that start together scan apart.
    static constexpr unsigned kPhases = 64;
    Periodic(const Rules& rules, unsigned phase);

    // The stream's length at the next scan. A block must not reach past it.
    [[nodiscard]] Offset due() const { return due_; }

    // Of the runs that fire at once, it reports the one with the smallest period.
    void read(const Block& block, Detections& found) {
        if (block.end == due_) {
            scan(block.history, found);
        }
    }
    void finish(Offset /*end*/, Detections& /*found*/) {}

    // Whether the history ends in a run that will fire if it goes on, of two copies or more and with at least kSettled
    // symbols after the first. O(max_unit).
    static bool is_following_a_run(const History& history, const Rules& rules);

    [[nodiscard]] std::size_t heap_bytes() const;

private:
    // Candidates whose periods and match counts both rise in even steps. A flood has thousands of candidates, but
    // periods with `probe` matches that lie close together always form such a series, so a few dozen hold them all.
    struct Series {
        std::int32_t period;
        std::int32_t period_step;
        std::int32_t count;
        std::int32_t matches_step;
        Offset matches;
    };
    struct Watch {
        Offset last_scan = 0;
        Offset due = 0;
        // The candidates of the last scan whose runs may reach beyond the history by the next.
        std::vector<Series> live;
    };

    static void remember(std::vector<Series>& live, Offset period, Offset matches);
    static Offset recall(const std::vector<Series>& live, Offset period);
    void scan(const History& history, Detections& found);
    std::optional<Run> scan_band(const Band& band, Watch& watch, const History& history);

    const Rules& rules_;
    Offset due_ = 0;
    Offset paused_until_ = 0;
    std::vector<Watch> watches_;
};

}  // namespace spinguard
