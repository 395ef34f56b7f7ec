#pragma once

#include <cstddef>

namespace spinguard {

constexpr std::size_t kCacheLine = 64;

// Asks the CPU for memory that is needed soon. With thousands of streams, none of them is in the cache.
inline void prefetch([[maybe_unused]] const void* memory, [[maybe_unused]] std::size_t bytes = 1) {
#ifdef __GNUC__
    // Without this, GCC takes a function that only prefetches for one without effect, and drops the calls to it.
    asm volatile("");
#pragma GCC unroll 8
    for (std::size_t offset = 0; offset < bytes; offset += kCacheLine) {
        __builtin_prefetch(static_cast<const char*>(memory) + offset);
    }
    if (bytes > 1) {
        __builtin_prefetch(static_cast<const char*>(memory) + bytes - 1);
    }
#endif
}

}  // namespace spinguard
