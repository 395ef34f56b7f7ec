// Variation as written, the rule of the preset pi-repetition-guard: a short segment that restates a recent one adds its
// length to the evidence, and any other takes its length away. Nothing excuses a list of similar things.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>

#include "segments.hpp"
#include "signal.hpp"

namespace spinguard {

class Literal {
public:
    explicit Literal(const Rules& rules) : span_(rules.thresholds.literal) {
        if (rules.config.variation && rules.config.variation_literal && rules.alphabet == Alphabet::text) {
            segments_ = std::make_unique<Segments>(rules.config);
        }
    }

    // A segment can end anywhere in a block, so blocks must be short.
    [[nodiscard]] Offset room() const { return segments_ ? kLag : kBlock; }

    void read(const Block& block, Detections& found) {
        if (segments_) {
            Offset offset = block.start();
            for (const Symbol symbol : block.symbols) {
                const auto segment = segments_->push(symbol, offset++);
                weigh(segment, offset, found);
            }
        }
    }

    void finish(Offset end, Detections& found) {
        if (segments_) {
            weigh(segments_->finish(), end, found);
        }
    }

    [[nodiscard]] std::size_t heap_bytes() const { return segments_ ? sizeof(Segments) : 0; }

private:
    void weigh(const std::optional<Segments::Segment>& segment, Offset end, Detections& found) {
        if (!segment) {
            return;
        }
        start_ = evidence_ == 0 ? segment->start : start_;
        const Offset weight = segment->length + 1;
        evidence_ = std::max<Offset>(0, evidence_ + (segment->restates ? weight : -weight));
        if (segment->restates && evidence_ >= span_ && segments_->enough_restate()) {
            found.push_back({.kind = Kind::variation, .start = start_, .end = end});
        }
    }

    // Only where the rule is on, so that other streams do not carry it.
    std::unique_ptr<Segments> segments_;
    Offset span_;
    Offset evidence_ = 0;
    Offset start_ = 0;
};

}  // namespace spinguard
