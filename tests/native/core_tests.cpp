// The core without Python, for the sanitizers and for other CPUs. Usage: core_tests [scenarios [long]]
#include <array>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "guard.hpp"
#include "scenario.hpp"
#include "support/bits.hpp"
#include "support/simd.hpp"

namespace {

using namespace spinguard;

// Returns how often each kind fired, after how often none did.
std::array<int, 6> run_seeded(unsigned seed, int count) {
    std::mt19937 random(seed);
    std::array<int, 6> kinds{};
    for (int i = 0; i < count; ++i) {
        std::vector<std::uint8_t> bytes(30 + (random() % 200));
        for (std::uint8_t& byte : bytes) {
            byte = static_cast<std::uint8_t>(random());
        }
        ++kinds[run_scenario(bytes) + 1];
    }
    return kinds;
}

void scenarios_hold_on_every_path(int count) {
    for (const std::string_view path : simd::paths()) {
        simd::use(path);
        const auto kinds = run_seeded(1, count);
        std::printf("%s: %d clean, %d periodic, %d variation, %d recycled, %d counting, %d salad\n", path.data(),
                    kinds[0], kinds[1], kinds[2], kinds[3], kinds[4], kinds[5]);
        EXPECT(kinds[0] > 0 && kinds[1] > 0 && kinds[2] > 0 && kinds[3] + kinds[4] + kinds[5] > 0);
    }
}

void scenarios_hold_in_parallel(int count) {
    std::thread other(run_seeded, 2, count);
    run_seeded(3, count);
    other.join();
}

// The digest was taken on x86-64, and must be the same on every CPU. It changes when the judge is trained again.
void verdicts_do_not_depend_on_the_cpu() {
    std::mt19937 random(4);
    Guard guard(std::make_shared<const Rulebook>(Config{}), nullptr);
    std::uint64_t digest = 0;
    for (unsigned phrases = 2; phrases < 40; ++phrases) {
        guard.reset();
        while (!guard.fired() && guard.position() < 50'000) {
            std::mt19937 phrase(random() % phrases);
            for (auto count = 10 + (phrase() % 200); count > 0; --count) {
                guard.feed_utf8(std::string_view("abcdefghijklmnopq   .\n").substr(phrase() % (20 + (phrases % 3)), 1));
            }
        }
        const Offset start = guard.fired() ? guard.detection()->start : 0;
        digest = mix(digest + static_cast<std::uint64_t>((start << 20U) + guard.position()));
    }
    std::printf("digest %llx\n", static_cast<unsigned long long>(digest));
    EXPECT(digest == 0xc055b10991e0d1f8ULL);
}

void offsets_pass_32_bits() {
    std::mt19937 random(5);
    std::string noise(1 << 20, ' ');
    for (char& letter : noise) {
        letter = "abcdefghijklmnopqrstuvwxyz   .\n"[random() % 31];
    }
    const std::span text(reinterpret_cast<const std::uint8_t*>(noise.data()), noise.size());
    Guard guard(std::make_shared<const Rulebook>(Config{}), nullptr);
    while (guard.position() < Offset{1} << 32U) {
        guard.feed_text(text);
        EXPECT(!guard.fired() && guard.bytes() <= 32768);
    }
    const Offset start = guard.position();
    while (!guard.fired()) {
        guard.feed_utf8("THE SAME WORDS AGAIN;");
    }
    EXPECT(guard.detection()->start == start && guard.detection()->end == start + 3000);
}

}  // namespace

int main(int argc, char** argv) {
    const int count = argc > 1 ? std::atoi(argv[1]) : 1000;
    scenarios_hold_on_every_path(count);
    scenarios_hold_in_parallel(count / 10);
    verdicts_do_not_depend_on_the_cpu();
    if (argc > 2) {
        offsets_pass_32_bits();
    }
    std::printf("%d passed, 0 failed\n", argc > 2 ? 4 : 3);
}
