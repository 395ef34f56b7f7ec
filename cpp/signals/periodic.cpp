#include "periodic.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <limits>
#include <utility>

#include "required_length.hpp"

namespace spinguard {
namespace {

// When to scan, if it must be within `interval` symbols. A long interval is cut short to end with a whole block.
Offset due_within(Offset now, Offset interval) {
    return interval < kBlock ? now + interval : (now + interval) / kBlock * kBlock;
}

// Yields, in rising order, the periods of a band that have at least `probe` matches in a row.
class Candidates {
public:
    Candidates(const Band& band, const History& history)
        : history_(history),
          probe_(band.probe),
          last_(std::min(band.last, history.size() - band.probe)),
          next_(band.first) {}

    bool advance() {
        // Within an earlier flood of the tail's symbol, every period is a candidate, and needs no search.
        if (const Offset period = next_, rest = earlier_run_end_ - period;
            in_flood_ && period <= last_ && rest >= probe_ && rest != tail_run_) {
            period_ = period;
            matches_ = std::min(tail_run_, rest);
            next_ = period + 1;
            return true;
        }
        return search();
    }

    [[nodiscard]] Offset period() const { return period_; }
    [[nodiscard]] Offset matches() const { return matches_; }

private:
    static constexpr Offset kSifted = 2048;

    bool search() {
        while (next_sifted()) {
            measure(next_++);
            if (matches_ >= probe_) {
                // Within a run of a short period, every longer one that fits is another name for the same run.
                if (period_ <= probe_) {
                    next_ = std::max(next_, period_ + matches_ - probe_ + 1);
                }
                return true;
            }
        }
        return false;
    }

    bool next_sifted() {
        while (next_ <= last_) {
            if (next_ >= sifted_end_) {
                sifted_first_ = next_;
                sifted_end_ = std::min(last_ + 1, next_ + kSifted);
                if (!history_.sift(next_, probe_,
                                   std::span(hits_).first(static_cast<std::size_t>(sifted_end_ - next_)))) {
                    next_ = sifted_end_;
                    continue;
                }
            }
            const std::uint8_t* from = hits_.data() + (next_ - sifted_first_);
            const void* hit = *from != 0 ? from : std::memchr(from, 1, static_cast<std::size_t>(sifted_end_ - next_));
            if (hit != nullptr) {
                next_ += static_cast<const std::uint8_t*>(hit) - from;
                return true;
            }
            next_ = sifted_end_;
        }
        return false;
    }

    // As in the Z algorithm: what the previous period matched tells how far this one matches at least.
    void measure(Offset period) {
        const Offset step = period - std::exchange(period_, period);
        Offset known = 0;
        if (step < matches_) {
            if (step != step_) {
                step_ = step;
                tail_run_ = step + history_.matches(step);
                earlier_run_end_ = 0;
            }
            known = std::min(tail_run_, matches_) - step;
        }
        in_flood_ = known >= step && step == 1 && tail_run_ >= probe_;
        if (known >= step) {
            // The tail and the text a period before it are both runs of one unit. They agree until the shorter ends.
            if (period + step > earlier_run_end_) {
                earlier_run_end_ = period + step + history_.common(period, period + step);
            }
            known = std::min(tail_run_, earlier_run_end_ - period);
            if (tail_run_ != earlier_run_end_ - period) {
                matches_ = known;
                return;
            }
        }
        matches_ = known + history_.common(known, period + known);
    }

    const History& history_;
    Offset probe_;
    Offset last_;
    Offset next_;
    Offset period_ = 0;
    Offset matches_ = 0;
    // The latest step between two periods, and the ages at which the newest and an earlier run with that period end.
    Offset step_ = 0;
    Offset tail_run_ = 0;
    Offset earlier_run_end_ = 0;
    bool in_flood_ = false;
    Offset sifted_first_ = 0;
    Offset sifted_end_ = 0;
    std::array<std::uint8_t, kSifted + History::kOverrun> hits_;  // Written by sift before it is read.
};

}  // namespace

Periodic::Periodic(const Rules& rules, unsigned phase)
    : rules_(rules), due_(RequiredLength::kNever - phase), watches_(rules.bands.size()) {
    for (std::size_t i = 0; i < watches_.size(); ++i) {
        const Offset interval = rules.bands[i].interval;
        watches_[i].due = due_within(0, interval - (interval * phase / kPhases));
        due_ = std::min(due_, watches_[i].due);
    }
}

bool Periodic::is_following_a_run(const History& history, const Rules& rules) {
    const Band all{.first = rules.config.min_unit, .last = rules.config.max_unit, .probe = kSettled, .interval = 0};
    RequiredLength required(rules, history);
    for (Candidates candidates(all, history); rules.config.periodic && candidates.advance();) {
        if (candidates.matches() >= candidates.period() && required.of(candidates.period()) < RequiredLength::kNever) {
            return true;
        }
    }
    return false;
}

void Periodic::scan(const History& history, Detections& found) {
    Offset next = RequiredLength::kNever;
    for (std::size_t i = 0; i < watches_.size(); ++i) {
        if (watches_[i].due == due_) {
            if (const auto run = scan_band(rules_.bands[i], watches_[i], history)) {
                found.push_back({.kind = Kind::periodic,
                                 .start = due_ - run->length,
                                 .end = due_,
                                 .period = run->period,
                                 .repeats = run->length / run->period});
            }
        }
        next = std::min(next, watches_[i].due);
    }
    due_ = next;
}

std::optional<Periodic::Run> Periodic::scan_band(const Band& band, Watch& watch, const History& history) {
    const Offset now = watch.due;
    Offset interval = band.interval;
    std::vector<Series> live;
    std::optional<Run> fired;
    RequiredLength required(rules_, history);
    for (Candidates candidates(band, history); candidates.advance();) {
        const Offset period = candidates.period();
        Offset matches = candidates.matches();
        if (period + matches == history.capacity()) {
            matches = std::max(matches, recall(watch.live, period) + now - watch.last_scan);
        }
        const Offset length = period + matches;
        if (matches + interval > period && length + interval > rules_.least_run(period)) {
            const Offset missing = std::max(required.of(period), rules_.least_run_from(now - length)) - length;
            if (missing <= 0 && now >= paused_until_) {
                fired = Run{.period = period, .length = length};
                paused_until_ = now + kPause;
            }
            interval = std::min(interval, std::max(missing, paused_until_ - now));
        }
        if (length + interval >= history.capacity()) {
            remember(live, period, matches);
        }
    }
    live.shrink_to_fit();
    watch = {.last_scan = now, .due = due_within(now, interval), .live = std::move(live)};
    return fired;
}

void Periodic::remember(std::vector<Series>& live, Offset period, Offset matches) {
    if (!live.empty()) {
        Series& last = live.back();
        if (last.count == 1 && std::in_range<std::int32_t>(matches - last.matches)) {
            last.period_step = static_cast<std::int32_t>(period - last.period);
            last.matches_step = static_cast<std::int32_t>(matches - last.matches);
        }
        if (period == last.period + (Offset{last.count} * last.period_step) &&
            matches == last.matches + (Offset{last.count} * last.matches_step)) {
            ++last.count;
            return;
        }
    }
    live.push_back({.period = static_cast<std::int32_t>(period),
                    .period_step = 1,
                    .count = 1,
                    .matches_step = 0,
                    .matches = matches});
}

// A run that reaches the end of the history is longer than an interval and a probe, so the last scan remembered it.
Offset Periodic::recall(const std::vector<Series>& live, Offset period) {
    const auto after =
        std::partition_point(live.begin(), live.end(), [&](const Series& s) { return s.period <= period; });
    if (after == live.begin()) {
        return 0;
    }
    const Series& series = *std::prev(after);
    return series.matches + ((period - series.period) / series.period_step * series.matches_step);
}

std::size_t Periodic::heap_bytes() const {
    std::size_t bytes = watches_.capacity() * sizeof(Watch);
    for (const Watch& watch : watches_) {
        bytes += watch.live.capacity() * sizeof(Series);
    }
    return bytes;
}

}  // namespace spinguard
