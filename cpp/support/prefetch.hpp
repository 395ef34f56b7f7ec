#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace spinguard {

constexpr std::size_t kCacheLine = 64;

// The values are those of __builtin_prefetch.
constexpr int kFirstLevelCache = 3;
constexpr int kSecondLevelCache = 2;

// Asks the CPU for memory that is needed soon. With thousands of streams, none of them is in the cache.
template <int kInto = kFirstLevelCache>
void prefetch([[maybe_unused]] const void* memory, [[maybe_unused]] std::size_t bytes = 1) {
#ifdef __GNUC__
    // Without this, GCC takes a function that only prefetches for one without effect, and drops the calls to it.
    asm volatile("");
#pragma GCC unroll 8
    for (std::size_t offset = 0; offset < bytes; offset += kCacheLine) {
        __builtin_prefetch(static_cast<const char*>(memory) + offset, 0, kInto);
    }
    if (bytes > 1) {
        __builtin_prefetch(static_cast<const char*>(memory) + bytes - 1, 0, kInto);
    }
#endif
}

// The memory of the stream whose turn is next. A CPU stalls, or drops prefetches, once a few dozen are under way. So
// they are made a few at a time, between pieces of the work on the present stream.
class Lookahead {
public:
    // There is room for two stretches. The last one added is fetched first.
    void add(const void* memory, std::size_t bytes) {
        stretches_.at(count_++) = {static_cast<const char*>(memory), bytes};
    }

    void step() {
        if (count_ > 0) {
            fetch_some();
        }
    }

    void finish() {
        while (count_ > 0) {
            fetch_some();
        }
    }

private:
    // In bytes: about as many lines as a CPU has under way at once.
    static constexpr std::size_t kStep = 22 * kCacheLine;

    // The first-level cache is too small for two streams.
    [[gnu::noinline]] void fetch_some() {
        std::span<const char>& rest = stretches_[count_ - 1];
        const std::size_t bytes = std::min(rest.size(), kStep);
        prefetch<kSecondLevelCache>(rest.data(), bytes);
        rest = rest.subspan(bytes);
        count_ -= rest.empty() ? 1 : 0;
    }

    std::array<std::span<const char>, 2> stretches_;
    std::size_t count_ = 0;
};

}  // namespace spinguard
