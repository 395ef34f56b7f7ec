// Runs a function with the widest instructions that the CPU has. The function is written once, as loops that the
// compiler vectorises, and is built once per instruction set together with all that it calls in its own file.
#pragma once

#include <atomic>
#include <string_view>
#include <vector>

// Every 64-bit Arm CPU has NEON, so there the baseline is vector code already.
#if defined(__x86_64__) && defined(__GNUC__)
#define SPINGUARD_AVX2
#endif

namespace spinguard::simd {

// The paths that this CPU can run, narrowest first. The last is in use until `use` names another.
std::vector<std::string_view> paths();
void use(std::string_view path);

#ifdef SPINGUARD_AVX2
extern std::atomic<bool> avx2_in_use;

template <class Work>
[[gnu::target("avx2,bmi,bmi2,popcnt"), gnu::flatten]] auto run_avx2(const Work& work) {
    return work();
}
#endif

template <class Work>
auto run(const Work& work) {
#ifdef SPINGUARD_AVX2
    if (avx2_in_use.load(std::memory_order_relaxed)) [[likely]] {
        return run_avx2(work);
    }
#endif
    return work();
}

}  // namespace spinguard::simd
