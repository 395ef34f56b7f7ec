// Whether a segment that looks like its neighbours still brings something new: a word, or data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace spinguard {

// The hashes met lately. It forgets them all at once when it gets so full that new ones would pass for old.
class Familiar {
public:
    // Returns how many of the hashes are new.
    unsigned add(std::span<const std::uint16_t> hashes) {
        unsigned added = 0;
        for (const std::uint16_t hash : hashes) {
            const std::size_t bit = hash / (0x10000 / kBits);
            std::uint64_t& word = words_[bit / 64];
            added += static_cast<unsigned>(~word >> (bit % 64)) & 1U;
            word |= std::uint64_t{1} << (bit % 64);
        }
        return added;
    }

    // Takes the number of new hashes since the last call.
    void age(unsigned added) {
        count_ += added;
        if (count_ > kFull) {
            *this = {};
        }
    }

private:
    static constexpr std::size_t kBits = 8192;
    static constexpr std::size_t kFull = kBits * 3 / 10;

    std::size_t count_ = 0;
    std::array<std::uint64_t, kBits / 64> words_{};
};

// The first numbers of a segment, each as its last digits at four bits a digit, which keeps their order.
class Numbers {
public:
    using Values = std::array<std::uint32_t, 8>;

    // `continues` says whether the digit belongs to the number before it.
    void add_digit(std::uint8_t digit, bool continues) {
        count_ += continues && count_ > 0 ? 0 : 1;
        hash_ = (hash_ * 31) + digit;
        if (count_ <= values_.size()) {
            values_[count_ - 1] = (values_[count_ - 1] << 4U) | (digit & 0xFU);
        }
    }

    [[nodiscard]] bool empty() const { return count_ == 0; }
    [[nodiscard]] const Values& values() const { return values_; }
    // Of all the digits.
    [[nodiscard]] std::uint32_t hash() const { return hash_; }

    // Bit n says whether number n is smaller than it was.
    [[nodiscard]] unsigned fallen_since(const Values& before) const {
        unsigned fallen = 0;
        for (std::size_t i = 0; i < values_.size(); ++i) {
            fallen |= unsigned{i < count_ && values_[i] < before[i]} << i;
        }
        return fallen;
    }

private:
    std::uint32_t count_ = 0;
    std::uint32_t hash_ = 0;
    Values values_{};
};

}  // namespace spinguard
