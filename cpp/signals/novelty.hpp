// Small memories that tell how much of a window is new. They take O(1) a symbol and forget by themselves.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "../support/bits.hpp"
#include "../support/prefetch.hpp"
#include "../text/window.hpp"
#include "shingles.hpp"

namespace spinguard {

// For each hash, the window in which it was last met. Hashes that share a slot pass for one another, so some new text
// is taken for old, but repeated text is never taken for new.
template <unsigned kBits>
class Recency {
public:
    // How many windows ago each hash was last met, modulo 256. It is 0 for one met earlier in this window.
    PerPosition<std::uint8_t> ages(const std::uint16_t* hashes) {
        PerPosition<std::uint16_t> slots;  // Filled right here.
        for (int i = 0; i < Window::kSize; ++i) {
            slots[i] = static_cast<std::uint16_t>(hashes[i] >> (16 - kBits));
        }
        const std::uint8_t now = ++now_;
        PerPosition<std::uint8_t> ages;  // Filled right here.
        // Loads and stores are what this costs, so four slots are read as one word, and four ages written as one.
        for (int i = 0; i < Window::kSize; i += 4) {
            const std::uint64_t four_slots = word_at(reinterpret_cast<const std::uint8_t*>(&slots[i]));
            std::uint32_t four_ages = 0;
#pragma GCC unroll 4
            for (unsigned n = 0; n < 4; ++n) {
                std::uint8_t& met = met_[static_cast<std::uint16_t>(four_slots >> (16 * n))];
                four_ages |= std::uint32_t{std::exchange(met, now)} << (8 * n);
            }
            std::memcpy(&ages[i], &four_ages, sizeof four_ages);
        }
        for (std::uint8_t& age : ages) {
            age = static_cast<std::uint8_t>(now - age);
        }
        return ages;
    }

private:
    // So that a slot which was never written is older than any age that is asked for.
    std::uint8_t now_ = 128;
    std::array<std::uint8_t, std::size_t{1} << kBits> met_{};
};

// How often each hash was met. A bucket keeps its two latest hashes, so a hash is forgotten after about as many others
// as the table has entries.
template <unsigned kBucketBits>
class Tally {
public:
    static constexpr unsigned kMost = 7;

    // Returns how often the hash was met before, up to kMost, and notes it.
    unsigned count(std::uint64_t hash) {
        Bucket& bucket = table_[hash >> (64 - kBucketBits)];
        const auto [newer, older] = bucket;
        const auto tag = static_cast<std::uint16_t>((hash >> 32U) & ~std::uint64_t{kMost});
        // An entry with this tag leaves only its count. Masks stand for branches, which could not be predicted.
        const unsigned in_newer = newer ^ tag;
        const unsigned least = std::min<unsigned>(in_newer, older ^ tag);
        const unsigned met = least & -unsigned{least <= kMost};
        bucket = {static_cast<std::uint16_t>(tag | (met + unsigned{met < kMost})),
                  static_cast<std::uint16_t>(newer ^ ((newer ^ older) & -unsigned{in_newer <= kMost}))};
        return met;
    }

private:
    // Each entry is a tag, with its count in the low bits.
    using Bucket = std::array<std::uint16_t, 2>;
    std::array<Bucket, std::size_t{1} << kBucketBits> table_{};
};

// How often a window's samples were met before.
struct Novelty {
    void add(unsigned met) {
        ++samples;
        unseen += int{met == 0};
        under_twice += int{met < 2};
        under_four_times += int{met < 4};
        under_seven_times += int{met < 7};
    }
    // On the scale of a window.
    [[nodiscard]] int share(int count) const { return count * Window::kSize / std::max(1, samples); }

    int samples = 0;
    int unseen = 0;
    int under_twice = 0;
    int under_four_times = 0;
    int under_seven_times = 0;
};

// Reaches back much further than Recency, because it keeps only samples. The text at a position decides whether it is
// sampled, so every copy yields the same samples.
class Samples {
public:
    struct Counts {
        // 16 symbols, digits and all. Any text with a fixed wording repeats these.
        Novelty passages;
        int unseen_passages_without_digit = 0;
        // 48 symbols, digits and all. They repeat where what is said repeats.
        Novelty lines;
        // 48 symbols, with all digits alike. They repeat where only numbers change.
        Novelty templates;
    };

    Counts read(const Window& window, const Shingles& shingles, Lookahead& lookahead) {
        const std::uint8_t* const bytes = window.bytes();
        const std::uint16_t* const phrases = shingles.phrases();
        const auto is_sampled = [](std::uint16_t hash, unsigned every) {
            return hash < static_cast<std::uint16_t>(0x10000 / every);
        };
        PerPosition<std::uint16_t> with_digits;  // Filled right here.
        for (int i = 0; i < Window::kSize; ++i) {
            with_digits[i] = static_cast<std::uint16_t>(phrases[i] + (0x3D4DU * bytes[i]) + (0x8B65U * bytes[i - 1]));
        }
        Counts counts;
        lookahead.step();
        visit_positions([&](int i) { return is_sampled(with_digits[i], kPassageEvery); },
                        [&](int i) {
                            const unsigned met = passages_.count(hash_ending<2>(bytes + i));
                            const auto digits = digits_in(word_at(bytes + i - 7)) | digits_in(word_at(bytes + i - 15));
                            counts.passages.add(met);
                            counts.unseen_passages_without_digit += int{met == 0} & int{digits == 0};
                        });
        lookahead.step();
        visit_positions([&](int i) { return is_sampled(with_digits[i], kLineEvery); },
                        [&](int i) { counts.lines.add(lines_.count(hash_ending<6>(bytes + i))); });
        lookahead.step();
        visit_positions([&](int i) { return is_sampled(phrases[i], kLineEvery); },
                        [&](int i) { counts.templates.add(templates_.count(hash_ending<6>(shingles.folded() + i))); });
        return counts;
    }

private:
    // In symbols, on average. With a table's size, it sets how long a loop can be and still be seen: about 8,000
    // symbols for passages, 16,000 for lines, and 4,000 for templates.
    static constexpr unsigned kPassageEvery = 16;
    static constexpr unsigned kLineEvery = 32;

    // The hash of the 8 * kWords bytes that end at `last`.
    template <int kWords>
    static std::uint64_t hash_ending(const std::uint8_t* last) {
        std::uint64_t hash = 0;
        for (int word = kWords; word > 0; --word) {
            hash = (std::rotl(hash, 32) + word_at(last + 1 - (std::ptrdiff_t{8} * word))) * 0xBF58476D1CE4E5B9ULL;
        }
        return mix(hash);
    }

    Tally<9> passages_;
    Tally<9> lines_;
    Tally<7> templates_;
};

}  // namespace spinguard
