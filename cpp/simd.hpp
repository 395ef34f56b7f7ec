// The loops that gain from wider instructions. Each is written once, built per instruction set, and chosen at run time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "symbol.hpp"

namespace spinguard::simd {

constexpr std::size_t kProbes = 4;
struct Probes {
    std::array<const std::uint8_t*, kProbes> at;
    std::array<std::uint8_t, kProbes> wanted;
};

using Bits256 = std::array<std::uint64_t, 4>;

struct Kernels {
    std::string_view name;
    // Sets hits[i] to whether at[k][i] == wanted[k] for every k, for each i below count. Returns whether any is set.
    bool (*match)(const Probes& probes, std::size_t count, std::uint8_t* hits);
    // Sets shared[i] to the number of bits that sets[i] has in common with set.
    void (*overlap)(const Bits256& set, std::span<const Bits256> sets, std::uint16_t* shared);
    // Stores the symbols backwards from `end`: for plane 0 the XOR of their bytes, else the byte of that number.
    void (*slice)(std::span<const Symbol> symbols, unsigned plane, std::uint8_t* end);
};

const Kernels& kernels();

// The paths that this CPU can run, narrowest first. The last is in use until `use` names another.
std::vector<std::string_view> paths();
void use(std::string_view path);

}  // namespace spinguard::simd
