// A guard stops as soon as its evidence is complete. In a finished text, the whole loop can be seen.
#pragma once

#include <cstdint>
#include <vector>

#include "../detection.hpp"
#include "../text/view.hpp"

namespace spinguard {

class Extents {
public:
    // The text outlives this. All calls together take O(text).
    explicit Extents(Symbols text);

    // Widens a detection to where its loop begins and ends. Only an exact run may go past the bounds.
    void widen(Detection& loop, Extent bounds);
    // Whether nothing of its own follows the loop.
    [[nodiscard]] bool runs_to_end(const Detection& loop) const;

private:
    void spare_the_conclusion(Detection& loop) const;
    Offset follow(Offset from, Offset to);
    [[nodiscard]] Offset end_of_salad(Offset from, Offset to) const;

    Symbols text_;
    // For each symbol, whether it lies in a stretch that came shortly before, numbers aside. It is filled on first
    // use, since an exact loop that runs to the end needs none of it.
    std::vector<std::uint8_t> is_stale_;
    // The text without the blanks at its end, and where in it the last line and a conclusion would begin.
    Symbols trimmed_;
    Offset last_line_;
    Offset conclusion_;
};

}  // namespace spinguard
