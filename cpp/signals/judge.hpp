// Everything that is not exact repetition. Once a window, a trained model weighs the measurements, and its scores add
// up to evidence. The model only says whether the stream has run away. What the stream looks like then names the kind.
#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>

#include "../text/window.hpp"
#include "measurements.hpp"
#include "segments.hpp"
#include "signal.hpp"

namespace spinguard {

static_assert(Window::kSize == kBlock, "a window must end with a block, or its verdict would be late");

class Judge {
public:
    explicit Judge(const Rules& rules);

    // The stream will be no longer than this, so the judge can rest once too little is left to complete its evidence.
    void set_length(Offset length) { length_ = length; }
    void read(const Block& block, Detections& found);
    // Less than a window is not judged.
    void finish(Offset /*end*/, Detections& /*found*/) {}

    [[nodiscard]] std::size_t heap_bytes() const { return segments_ ? sizeof(Segments) : 0; }
    // Asks for the memory that the end of a window needs.
    void prefetch(Lookahead& lookahead) const;

private:
    std::optional<Detection> weigh(const Block& block);
    [[nodiscard]] Offset needed(Kind kind, Offset end) const;
    [[nodiscard]] std::optional<Kind> kind() const;
    [[nodiscard]] bool is_on(Kind kind) const;
    [[nodiscard]] bool meets_terms_for_variation(Offset end) const;

    const Rules& rules_;
    bool on_;
    // Only where the Config has its own terms for a restatement.
    std::unique_ptr<Segments> segments_;
    // In symbols, and where it began.
    Offset evidence_ = 0;
    Offset start_ = 0;
    // Halved, so that the most that its windows could add does not overflow.
    Offset length_ = std::numeric_limits<Offset>::max() / 2;
    Window window_;
    Measurements measurements_;
};

}  // namespace spinguard
