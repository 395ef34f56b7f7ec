#include "history.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "../support/bits.hpp"
#include "../support/simd.hpp"

namespace spinguard {
namespace {

constexpr Offset kWordBytes = sizeof(std::uint64_t);

Offset equal_bytes(const std::uint8_t* left, const std::uint8_t* right, Offset most) {
    for (Offset i = 0; i < most; i += kWordBytes) {
        if (const std::uint64_t differs = word_at(left + i) ^ word_at(right + i); differs != 0) {
            return std::min(most, i + (std::countr_zero(differs) / 8));
        }
    }
    return most;
}

// Stores a byte of each symbol backwards from `end`: for plane 0 its fingerprint, else the byte of that number.
void slice(std::span<const Symbol> symbols, unsigned plane, std::uint8_t* __restrict end) {
    if (plane == 0) {
        for (const Symbol symbol : symbols) {
            *--end = fingerprint(symbol);
        }
    } else {
        for (const Symbol symbol : symbols) {
            *--end = static_cast<std::uint8_t>(symbol >> (8 * plane));
        }
    }
}

constexpr std::size_t kProbes = 4;
struct Probes {
    std::array<const std::uint8_t*, kProbes> at;
    std::array<std::uint8_t, kProbes> wanted;
};

// Sets hits[i] to whether at[k][i] == wanted[k] for every k. Returns whether any is set. It goes on to a whole number
// of vectors, because a scalar remainder would cost as much as all the rest.
bool match(Probes probes, std::size_t count, std::uint8_t* __restrict hits) {
    std::uint8_t any = 0;
    for (std::size_t i = 0; i < (count + History::kOverrun - 1) / History::kOverrun * History::kOverrun; ++i) {
        std::uint8_t differs = 0;
        for (std::size_t k = 0; k < kProbes; ++k) {
            differs |= probes.at[k][i] ^ probes.wanted[k];
        }
        hits[i] = differs == 0 ? 1 : 0;
        any |= hits[i];
    }
    return any != 0;
}

}  // namespace

std::size_t History::bytes_for(Offset capacity) {
    return sizeof(Symbol) * (static_cast<std::size_t>(capacity) + kOverrun);
}

std::uint8_t* History::plane(unsigned number) const {
    return memory_ + (number * (static_cast<std::size_t>(capacity_) + kOverrun));
}

void History::add_planes_for(Symbol bits) {
    const auto needed = static_cast<unsigned>(std::bit_width(bits) + 7) / 8;
    for (; planes_ < needed; ++planes_) {
        std::fill_n(plane(planes_), capacity_, 0);
    }
}

void History::append(std::span<const Symbol> symbols) {
    simd::run([&] { store(symbols); });
}

void History::store(std::span<const Symbol> symbols) {
    Symbol bits = 0;
    for (const Symbol symbol : symbols) {
        bits |= symbol;
    }
    add_planes_for(bits);
    size_ = std::min(capacity_, size_ + std::ssize(symbols));
    while (!symbols.empty()) {
        head_ = head_ == 0 ? capacity_ : head_;
        const auto part = symbols.first(std::min(symbols.size(), static_cast<std::size_t>(head_)));
        for (unsigned number = 0; number < planes_; ++number) {
            slice(part, number, plane(number) + head_);
        }
        head_ -= std::ssize(part);
        symbols = symbols.subspan(part.size());
    }
}

Symbol History::at(Offset age) const {
    const Offset index = index_of(age);
    Symbol symbol = plane(0)[index];
    for (unsigned number = 1; number < planes_; ++number) {
        const Symbol byte = plane(number)[index];
        symbol ^= (byte << (8 * number)) | byte;
    }
    return symbol;
}

// Most comparisons end at once, so the first stretch is a word, and each further one twice as long.
Offset History::common(Offset newer, Offset older) const {
    Offset count = 0;
    for (Offset stretch = kWordBytes; older + count < size_; stretch *= 2) {
        const Offset here = index_of(newer + count);
        const Offset there = index_of(older + count);
        const Offset length = std::min({stretch, size_ - older - count, capacity_ - std::max(here, there)});
        Offset same = length;
        for (unsigned number = 0; number < planes_; ++number) {
            same = equal_bytes(plane(number) + here, plane(number) + there, same);
        }
        count += same;
        if (same < length) {
            break;
        }
    }
    return count;
}

// The probes are spread over `length`, because neighbouring characters tend to agree or differ together.
bool History::sift(Offset first, Offset length, std::span<std::uint8_t> hits) const {
    bool any = false;
    while (!hits.empty()) {
        Probes probes{};
        Offset count = std::ssize(hits);
        for (std::size_t k = 0; k < kProbes; ++k) {
            const Offset age = (length - 1) * static_cast<Offset>(k) / static_cast<Offset>(kProbes - 1);
            const Offset index = index_of(first + age);
            probes.at[k] = plane(0) + index;
            probes.wanted[k] = plane(0)[index_of(age)];
            count = std::min(count, capacity_ - index);
        }
        any |= simd::run([&] { return match(probes, static_cast<std::size_t>(count), hits.data()); });
        hits = hits.subspan(static_cast<std::size_t>(count));
        first += count;
    }
    return any;
}

void History::prefetch_head(Offset count) const {
    const Offset first = index_of(capacity_ - count);
    for (unsigned number = 0; number < planes_; ++number) {
        prefetch(plane(number) + first, static_cast<std::size_t>(std::min(count, capacity_ - first)));
    }
}

void History::prefetch_for_sifting(Lookahead& lookahead) const {
    lookahead.add(plane(0) + capacity_ - size_, static_cast<std::size_t>(size_));
}

}  // namespace spinguard
