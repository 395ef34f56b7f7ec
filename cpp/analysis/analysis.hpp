// Finished texts: the first loop, or every loop with its whole extent.
//
// What follows the first </think> is a message of its own, since an answer may repeat its draft.
#pragma once

#include <optional>
#include <vector>

#include "../guard.hpp"
#include "../text/view.hpp"

namespace spinguard {

struct Analysis {
    // What `first_loop` gives.
    std::optional<Detection> first;
    // In order, and apart from one another.
    std::vector<Detection> loops;
    // For each loop, what to take out of the text.
    std::vector<Extent> cuts;
    bool runs_to_end = false;
};

// Both reset the guard and feed it. They take O(text), and a text without a loop is not copied.
std::optional<Detection> first_loop(TextView text, Guard& guard);
Analysis analyze(TextView text, Guard& guard);

}  // namespace spinguard
