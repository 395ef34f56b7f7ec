// Runs the three signals over one stream of symbols. Each signal is a function of the symbols alone, so the verdict
// does not depend on how they are cut into blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "detection.hpp"
#include "rules.hpp"
#include "signals/periodic.hpp"
#include "signals/recycled.hpp"
#include "signals/variation.hpp"
#include "text/block.hpp"
#include "text/history.hpp"

namespace spinguard {

class Detector {
public:
    // `memory` has History::bytes_for(rules.history) bytes. It and `rules` outlive the detector.
    Detector(const Rules& rules, std::uint8_t* memory, unsigned phase);

    // Takes 1 to room() symbols, and returns the detections that end among them. It reads kBlock symbols of the
    // buffer, whatever their number. A detection does not stop the detector: a loop that goes on is reported again and
    // again, with the same start, so a caller may overrule a detection and read on.
    Detections consume(std::span<const Symbol> symbols);
    Detections finish();

    [[nodiscard]] Offset position() const { return position_; }
    [[nodiscard]] const History& history() const { return history_; }
    // The size of the next block. Blocks end where the periodic signal is due, so that it is never late.
    [[nodiscard]] std::size_t room() const {
        return (static_cast<std::size_t>(periodic_.due() - position_ - 1) % kBlock) + 1;
    }
    [[nodiscard]] std::size_t heap_bytes() const { return periodic_.heap_bytes(); }

    // Ask for the memory that the next block needs. The second step reads what the first has fetched.
    void prefetch_state() const;
    void prefetch_tables() const;

private:
    // Adds the block to the history, and returns what the fuzzy signals find in it.
    std::optional<std::pair<Kind, Extent>> read(std::span<const Symbol> symbols);
    [[nodiscard]] Detection describe(Periodic::Run run) const;
    [[nodiscard]] Detection describe(Kind kind, Extent extent) const;
    void add_to_sample(std::u32string& sample, Offset age) const;

    const Rules& rules_;
    Offset position_ = 0;
    History history_;
    Periodic periodic_;
    BlockReader reader_;
    Variation variation_;
    Recycled recycled_;
};

}  // namespace spinguard
