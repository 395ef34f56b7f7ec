// Runs the signals over one stream of symbols. Each signal is a function of the symbols alone, so the verdict does not
// depend on how they are cut into blocks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "detection.hpp"
#include "rules.hpp"
#include "signals/judge.hpp"
#include "signals/literal.hpp"
#include "signals/periodic.hpp"
#include "signals/signal.hpp"
#include "text/history.hpp"

namespace spinguard {

class Detector {
public:
    // `memory` has History::bytes_for(rules.history) bytes. It and `rules` outlive the detector.
    Detector(const Rules& rules, std::uint8_t* memory, unsigned phase);

    // Takes 1 to room() symbols, and returns the detections that end among them. A detection does not stop the
    // detector: a loop that goes on is reported again and again, with the same start, so a caller may overrule a
    // detection and read on.
    Detections consume(std::span<const Symbol> symbols, Lookahead& lookahead);
    Detections finish();
    void set_length(Offset length) { judge_.set_length(length); }

    [[nodiscard]] Offset position() const { return position_; }
    [[nodiscard]] const History& history() const { return history_; }
    // The size of the next block. Blocks end where the periodic signal is due, so that it is never late.
    [[nodiscard]] std::size_t room() const {
        return static_cast<std::size_t>(
            std::min({kBlock - (position_ % kBlock), periodic_.due() - position_, literal_.room()}));
    }
    [[nodiscard]] std::size_t heap_bytes() const;

    // Ask for the memory that the next block needs. The second step reads what the first has fetched.
    void prefetch_state() const;
    void prefetch_tables(Lookahead& lookahead) const;

private:
    // The one list of the signals.
    template <class Self, class Visit>
    static void for_each_signal(Self& self, const Visit& visit) {
        visit(self.periodic_);
        visit(self.literal_);
        visit(self.judge_);
    }

    void complete(Detections& found) const;
    void add_to_sample(std::u32string& sample, Offset age) const;

    const Rules& rules_;
    Offset position_ = 0;
    History history_;
    Periodic periodic_;
    Literal literal_;
    Judge judge_;
};

}  // namespace spinguard
