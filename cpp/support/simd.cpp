#include "simd.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace spinguard::simd {

#ifdef SPINGUARD_AVX2
namespace {

bool has_avx2() noexcept {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
           __builtin_cpu_supports("popcnt");
}

}  // namespace

std::atomic<bool> avx2_in_use{has_avx2()};
#endif

std::vector<std::string_view> paths() {
#ifdef SPINGUARD_AVX2
    if (has_avx2()) {
        return {"baseline", "avx2"};
    }
#endif
    return {"baseline"};
}

void use(std::string_view path) {
    const auto known = paths();
    if (std::find(known.begin(), known.end(), path) == known.end()) {
        throw std::invalid_argument("this CPU has no vector path named " + std::string(path));
    }
#ifdef SPINGUARD_AVX2
    avx2_in_use.store(path == "avx2", std::memory_order_relaxed);
#endif
}

}  // namespace spinguard::simd
