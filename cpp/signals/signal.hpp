// What the detector asks of a signal. A signal is a function of the symbols alone, however they are cut into blocks,
// and it reads on after a detection.
#pragma once

#include <concepts>
#include <cstddef>
#include <span>

#include "../detection.hpp"
#include "../rules.hpp"
#include "../support/prefetch.hpp"
#include "../text/history.hpp"

namespace spinguard {

// The next symbols of a stream, up to a multiple of kBlock at most. The history already holds them.
struct Block {
    std::span<const Symbol> symbols;
    // The stream's length with them.
    Offset end;
    const History& history;
    // A signal that works for long lets it take a step now and then.
    Lookahead& lookahead;

    [[nodiscard]] Offset start() const { return end - std::ssize(symbols); }
};

template <class S>
concept Signal = requires(S signal, const S constant, const Block& block, Offset end, Detections& found) {
    // Adds the detections that end within the block, and leaves their samples to the detector.
    signal.read(block, found);
    // The stream ends after `end` symbols.
    signal.finish(end, found);
    { constant.heap_bytes() } -> std::same_as<std::size_t>;
};

}  // namespace spinguard
