#include <cstddef>

#include "scenario.hpp"
#include "support/simd.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const auto paths = spinguard::simd::paths();
    spinguard::simd::use(paths[size % paths.size()]);
    run_scenario({data, size});
    return 0;
}
