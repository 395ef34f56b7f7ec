// Measures what a finished tool call brought, against the calls before it. The rules are in spinguard/tools.
//
// The memory is a few tables of checksums, of a fixed size. It holds no text. What it has forgotten looks new.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace spinguard::tools {

std::uint64_t digest(std::string_view text, std::uint64_t seed = 0);

// A set of digests in which a new one pushes out the least recently used of its bucket.
template <std::size_t Buckets>
class RecentSet {
public:
    // True if `value` is new.
    bool add(std::uint64_t value) {
        auto carried = static_cast<std::uint32_t>(value >> 32U) | 1U;
        const std::uint32_t tag = carried;
        for (std::uint32_t& slot : buckets_[(value >> 16U) % Buckets]) {
            std::swap(slot, carried);
            if (carried == tag) {
                return false;
            }
        }
        return true;
    }

private:
    std::array<std::array<std::uint32_t, 8>, Buckets> buckets_{};
};

// The bits of `Reading::facts`. spinguard/tools/grading.py explains each.
enum Fact : std::uint16_t {
    kKnownCall = 1U << 0U,
    kHabitualCall = 1U << 1U,
    kNewWords = 1U << 2U,
    kNewNumbers = 1U << 3U,
    kKnownPair = 1U << 4U,
    kKnownResult = 1U << 5U,
    kKnownGist = 1U << 6U,
    kKnownOutline = 1U << 7U,
    kKnownForm = 1U << 8U,
};

struct Reading {
    unsigned facts = 0;
    // The share of the result's characters, noise and echoes aside, that stand in lines not seen before.
    double new_share = 0;
    // Digests of the call, of its result without noise and echoes, and of that without numbers.
    std::uint64_t call = 0;
    std::uint64_t gist = 0;
    std::uint64_t outline = 0;
};

class CallMemory {
public:
    // Compares a call and its result, both UTF-8, with the memory, then adds them to it.
    Reading read(std::string_view call, std::string_view result);

private:
    double add_lines(std::string_view text);

    RecentSet<128> digests_;
    RecentSet<256> words_;
    RecentSet<512> lines_;
};

}  // namespace spinguard::tools
