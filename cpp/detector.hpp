// Runs the three signals over one stream of symbols. Each signal is a function of the symbols alone, so the verdict
// does not depend on how they are cut into blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "block.hpp"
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

    // Takes 1 to room() symbols, and returns the detection with the smallest end among them. It reads kBlock symbols
    // of the buffer, whatever their number.
    std::unique_ptr<Detection> consume(std::span<const Symbol> symbols);
    std::unique_ptr<Detection> finish();

    [[nodiscard]] Offset position() const { return position_; }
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
    [[nodiscard]] std::unique_ptr<Detection> describe(Periodic::Run run) const;
    [[nodiscard]] std::unique_ptr<Detection> describe(Kind kind, Extent extent) const;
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
