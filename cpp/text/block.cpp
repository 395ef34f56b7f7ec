#include "block.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "../support/simd.hpp"

namespace spinguard {
namespace {

// The most letters before a list marker's number.
constexpr int kMarkerLetters = 8;

bool ends_marker(Symbol symbol) {
    return symbol == '.' || symbol == ':' || symbol == ')' || symbol == U'\u3001' || symbol == U'\uFF0E' ||
           symbol == U'\uFF1A';
}

// Turns a byte of traits per position into a mask of positions per trait: eight 8 by 8 bit transpositions, and then
// one of bytes.
std::array<Mask, 8> masks_of(const std::array<Traits, kBlock>& traits) {
    auto words = std::bit_cast<std::array<std::uint64_t, 8>>(traits);
    for (std::uint64_t& word : words) {
        const auto swap = [&word](std::uint64_t bits, unsigned distance) {
            const std::uint64_t differs = (word ^ (word >> distance)) & bits;
            word ^= differs ^ (differs << distance);
        };
        swap(0x00AA00AA00AA00AAULL, 7);
        swap(0x0000CCCC0000CCCCULL, 14);
        swap(0x00000000F0F0F0F0ULL, 28);
    }
    // Interleaving the two halves three times transposes 8 by 8 bytes.
    auto bytes = std::bit_cast<std::array<std::uint8_t, kBlock>>(words);
    for (int round = 0; round < 3; ++round) {
        const auto before = bytes;
        for (std::size_t i = 0; i < kBlock / 2; ++i) {
            bytes[2 * i] = before[i];
            bytes[(2 * i) + 1] = before[i + (kBlock / 2)];
        }
    }
    return std::bit_cast<std::array<Mask, 8>>(bytes);
}

}  // namespace

void BlockReader::read(std::span<const Symbol> symbols, Offset offset, Alphabet alphabet, Block& block) {
    block.symbols = symbols.data();
    block.offset = offset;
    block.size = static_cast<int>(symbols.size());
    simd::run([&] { fill(symbols, alphabet, block); });
}

void BlockReader::fill(std::span<const Symbol> symbols, Alphabet alphabet, Block& block) {
    const Symbol* const all = symbols.data();
    Symbol bits = 0;
    for (std::size_t i = 0; i < kBlock; ++i) {
        bits |= all[i];
    }
    std::array<Traits, kBlock> traits;  // Each branch fills it.
    if (alphabet == Alphabet::token_ids) {
        traits.fill(trait::token);
    } else if (bits < kTraitTableSize) {
#pragma GCC unroll 16
        for (std::size_t i = 0; i < kBlock; ++i) {
            traits[i] = kTraitTable[all[i]];
        }
    } else {
        std::transform(all, all + kBlock, traits.begin(), traits_of);
    }

    std::array<std::uint8_t, kBlock> bytes;  // Filled right here.
    for (std::size_t i = 0; i < kBlock; ++i) {
        const auto as_digit = static_cast<std::uint8_t>('0' + digit_value(all[i]));
        bytes[i] = (traits[i] & trait::digit) != 0 ? as_digit : fingerprint(all[i]);
    }
    std::copy(bytes.begin(), bytes.end(), std::copy(context_.begin(), context_.end(), block.bytes.begin()));

    block.traits = traits;
    const auto masks = masks_of(traits);
    const Mask valid = below(block.size);
    const auto mask = [&](Traits trait) { return masks[static_cast<std::size_t>(std::countr_zero(trait))] & valid; };
    const auto after = [&](Traits trait) { return following(mask(trait), (last_ & trait) != 0); };
    block.letter = mask(trait::letter);
    block.wide = mask(trait::wide);
    block.digit = mask(trait::digit);
    block.blank = mask(trait::blank);
    block.padding = block.blank & after(trait::blank);
    block.sentence_end = mask(trait::stop) | (block.blank & after(trait::soft_stop));
    find_markers(block.blank & mask(trait::stop), block);

    last_ = traits[symbols.size() - 1];
    std::memcpy(context_.data(), block.bytes.data() + symbols.size(), context_.size());
}

void BlockReader::find_markers(Mask line_break, Block& block) {
    block.leading_number = block.marker_end = 0;
    // Without a number to look at, only the block's last line matters.
    const bool plain = block.digit == 0 && line_ != Line::in_number;
    for (int at = plain ? static_cast<int>(std::bit_width(line_break >> 1U)) : 0; at < block.size;) {
        const Mask ahead = between(at, block.size);
        if (line_ == Line::in_number) {
            const int end = std::min(block.size, first_of(~block.digit & ahead));
            block.leading_number |= between(at, end);
            if (end < block.size) {
                block.marker_end |= Mask{ends_marker(block.symbols[end])} << static_cast<unsigned>(end);
                line_ = Line::after_number;
            }
            at = end;
            continue;
        }
        const int next = first_of((line_break | (line_ == Line::before_number ? block.digit : 0)) & ahead);
        letters_ = std::min(kMarkerLetters + 1, letters_ + std::popcount(block.letter & between(at, next)));
        if (next >= block.size) {
            break;
        }
        if (has(line_break, next)) {
            line_ = Line::before_number;
            letters_ = 0;
            at = next + 1;
        } else {
            line_ = letters_ <= kMarkerLetters ? Line::in_number : Line::after_number;
            at = next;
        }
    }
}

}  // namespace spinguard
