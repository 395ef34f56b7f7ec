// Runs the three signals over one stream of symbols. Each signal is a function of the symbols alone, so the verdict
// does not depend on how they are cut into blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "detection.hpp"
#include "history.hpp"
#include "periodic.hpp"
#include "recycled.hpp"
#include "rules.hpp"
#include "variation.hpp"

namespace spinguard {

class Detector {
public:
    // `memory` has History::bytes_for(rules.history) bytes. It and `rules` outlive the detector.
    Detector(const Rules& rules, std::uint8_t* memory, unsigned phase);

    // Takes up to kMaxBlock symbols, and returns the detection with the smallest end among them.
    std::optional<Detection> consume(std::span<const Symbol> symbols);
    std::optional<Detection> finish();

    [[nodiscard]] Offset position() const { return position_; }
    // How many symbols may be held back without delaying a periodic detection. At least 1.
    [[nodiscard]] Offset slack() const { return periodic_.due() - position_; }
    [[nodiscard]] std::size_t heap_bytes() const { return periodic_.heap_bytes(); }

    // The first step needs no memory of the detector; the second reads what the first has fetched.
    void prefetch_state() const;
    void prefetch_history(Offset count) const { history_.prefetch(count); }

private:
    std::optional<Detection> consume_until_due(std::span<const Symbol> symbols);
    [[nodiscard]] Detection describe(Periodic::Run run) const;
    [[nodiscard]] Detection describe(Kind kind, Extent extent) const;
    void add_to_sample(std::u32string& sample, Offset age) const;

    const Rules& rules_;
    Offset position_ = 0;
    History history_;
    Periodic periodic_;
    Variation variation_;
    Recycled recycled_;
};

}  // namespace spinguard
