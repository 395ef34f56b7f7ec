#include "simd.hpp"

#include <atomic>
#include <bit>
#include <stdexcept>
#include <string>

namespace spinguard::simd {
namespace {

inline bool match(const Probes& probes, std::size_t count, std::uint8_t* __restrict hits) {
    const auto [at, wanted] = probes;
    std::uint8_t any = 0;
    for (std::size_t i = 0; i < count; ++i) {
        const std::uint8_t differs =
            (at[0][i] ^ wanted[0]) | (at[1][i] ^ wanted[1]) | (at[2][i] ^ wanted[2]) | (at[3][i] ^ wanted[3]);
        hits[i] = differs == 0 ? 1 : 0;
        any |= hits[i];
    }
    return any != 0;
}

inline void overlap(const Bits256& set, std::span<const Bits256> sets, std::uint16_t* __restrict shared) {
    for (std::size_t i = 0; i < sets.size(); ++i) {
        int count = 0;
        for (std::size_t word = 0; word < set.size(); ++word) {
            count += std::popcount(set[word] & sets[i][word]);
        }
        shared[i] = static_cast<std::uint16_t>(count);
    }
}

inline void slice(std::span<const Symbol> symbols, unsigned plane, std::uint8_t* __restrict end) {
    if (plane == 0) {
        for (const Symbol symbol : symbols) {
            const Symbol folded = symbol ^ (symbol >> 16U);
            *--end = static_cast<std::uint8_t>(folded ^ (folded >> 8U));
        }
    } else {
        for (const Symbol symbol : symbols) {
            *--end = static_cast<std::uint8_t>(symbol >> (8 * plane));
        }
    }
}

constexpr Kernels kBaseline{.name = "baseline", .match = match, .overlap = overlap, .slice = slice};

#if defined(__x86_64__) && defined(__GNUC__)
template <auto Loop, class... Args>
[[gnu::target("avx2,popcnt"), gnu::flatten]] auto with_avx2(Args... args) -> decltype(Loop(args...)) {
    return Loop(args...);
}

constexpr Kernels kAvx2{
    .name = "avx2", .match = with_avx2<match>, .overlap = with_avx2<overlap>, .slice = with_avx2<slice>};

const Kernels* widest() noexcept {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("popcnt") ? &kAvx2 : &kBaseline;
}
#else
// Every 64-bit Arm CPU has NEON, so there the baseline is vector code already.
const Kernels* widest() noexcept { return &kBaseline; }
#endif

std::atomic<const Kernels*> in_use{widest()};

}  // namespace

const Kernels& kernels() { return *in_use.load(std::memory_order_relaxed); }

std::vector<std::string_view> paths() {
    if (widest() == &kBaseline) {
        return {kBaseline.name};
    }
    return {kBaseline.name, widest()->name};
}

void use(std::string_view path) {
    for (const Kernels* candidate : {&kBaseline, widest()}) {
        if (candidate->name == path) {
            in_use.store(candidate, std::memory_order_relaxed);
            return;
        }
    }
    throw std::invalid_argument("this CPU has no vector path named " + std::string(path));
}

}  // namespace spinguard::simd
