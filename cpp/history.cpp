#include "history.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "prefetch.hpp"
#include "simd.hpp"

namespace spinguard {
namespace {

using Word = std::uint64_t;
constexpr Offset kWordBytes = sizeof(Word);
static_assert(std::endian::native == std::endian::little);

Word word_at(const std::uint8_t* bytes) {
    Word word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
}

}  // namespace

// A comparison reads whole words, so it may look up to a word past the end of a plane.
std::size_t History::bytes_for(Offset capacity) {
    return sizeof(Symbol) * static_cast<std::size_t>(capacity + kWordBytes);
}

std::uint8_t* History::plane(unsigned number) const { return memory_ + (number * (capacity_ + kWordBytes)); }

void History::add_planes_for(Symbol bits) {
    const auto needed = static_cast<unsigned>(std::bit_width(bits) + 7) / 8;
    for (; planes_ < needed; ++planes_) {
        std::fill_n(plane(planes_), capacity_, 0);
    }
}

void History::append(std::span<const Symbol> symbols) {
    Symbol bits = 0;
    for (const Symbol symbol : symbols) {
        bits |= symbol;
    }
    add_planes_for(bits);
    size_ = std::min(capacity_, size_ + std::ssize(symbols));
    const auto slice = simd::kernels().slice;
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

Offset History::matches(Offset period, Offset known) const {
    const Offset reach = size_ - period;
    while (known < reach) {
        const Offset newer = index_of(known);
        const Offset older = index_of(known + period);
        const Offset step = std::min({kWordBytes, reach - known, capacity_ - std::max(newer, older)});
        Word differs = 0;
        for (unsigned number = 0; number < planes_; ++number) {
            differs |= word_at(plane(number) + newer) ^ word_at(plane(number) + older);
        }
        const Offset same = std::countr_zero(differs) / 8;
        if (same < step) {
            return known + same;
        }
        known += step;
    }
    return known;
}

// The probes are spread over `length`, because neighbouring characters tend to agree or differ together.
bool History::sift(Offset first, Offset length, std::span<std::uint8_t> hits) const {
    bool any = false;
    while (!hits.empty()) {
        simd::Probes probes{};
        Offset count = std::ssize(hits);
        for (std::size_t k = 0; k < simd::kProbes; ++k) {
            const Offset age = (length - 1) * static_cast<Offset>(k) / static_cast<Offset>(simd::kProbes - 1);
            const Offset index = index_of(first + age);
            probes.at[k] = plane(0) + index;
            probes.wanted[k] = plane(0)[index_of(age)];
            count = std::min(count, capacity_ - index);
        }
        any |= simd::kernels().match(probes, static_cast<std::size_t>(count), hits.data());
        hits = hits.subspan(static_cast<std::size_t>(count));
        first += count;
    }
    return any;
}

void History::prefetch(Offset count) const {
    for (unsigned number = 0; number < planes_; ++number) {
        spinguard::prefetch(plane(number) + index_of(capacity_ - count));
        spinguard::prefetch(plane(number) + index_of(capacity_ - 1));
    }
}

}  // namespace spinguard
