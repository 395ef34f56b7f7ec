// The latest symbols of a stream, addressed by age: 0 is the newest.
//
// The ring is kept as one plane per byte of a symbol, newest first. A search reads only plane 0, a byte a symbol, and
// a plane is not touched until a symbol needs it. Together the planes hold every bit, so a comparison is exact.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "../support/prefetch.hpp"
#include "symbol.hpp"

namespace spinguard {

class History {
public:
    // Searches work in whole words and vectors. They may read this far past a plane, and write this far past `hits`.
    static constexpr std::size_t kOverrun = 32;

    static std::size_t bytes_for(Offset capacity);

    // `memory` has bytes_for(capacity) bytes, need not be initialised, and outlives the history.
    History(std::uint8_t* memory, Offset capacity) : memory_(memory), capacity_(capacity) {}

    // Takes at most `capacity` symbols.
    void append(std::span<const Symbol> symbols);

    [[nodiscard]] Offset size() const { return size_; }
    [[nodiscard]] Offset capacity() const { return capacity_; }
    [[nodiscard]] Symbol at(Offset age) const;

    // For how many symbols the texts that end at two ages agree, going back as far as the history does. O(result).
    [[nodiscard]] Offset common(Offset newer, Offset older) const;
    // How many of the newest symbols each equal the symbol `period` before them.
    [[nodiscard]] Offset matches(Offset period) const { return common(0, period); }

    // Rules out periods that have fewer than `length` matches: hits[i] is 0 for most such periods `first + i`, and
    // never for another. Returns false only if no hit is set. Needs first + hits.size() + length - 1 <= size().
    [[nodiscard]] bool sift(Offset first, Offset length, std::span<std::uint8_t> hits) const;

    // Asks the CPU for the memory that appending `count` symbols will write, and for what `sift` will read.
    void prefetch_head(Offset count) const;
    void prefetch_for_sifting(Lookahead& lookahead) const;

private:
    [[nodiscard]] Offset index_of(Offset age) const {
        const Offset index = head_ + age;
        return index < capacity_ ? index : index - capacity_;
    }
    [[nodiscard]] std::uint8_t* plane(unsigned number) const;
    void store(std::span<const Symbol> symbols);
    void add_planes_for(Symbol bits);

    std::uint8_t* memory_;
    Offset capacity_;
    Offset head_ = 0;
    Offset size_ = 0;
    unsigned planes_ = 1;
};

}  // namespace spinguard
