#include "vocabulary.hpp"

#include <algorithm>

#include "utf8.hpp"

namespace spinguard {
namespace {

Vocabulary::Decoded decode(Vocabulary::Piece piece) {
    using Decoded = Vocabulary::Decoded;
    constexpr std::size_t kLongest = (2 * Decoded::kHalf) - 1;
    constexpr std::size_t kMaxBytes = 3 * kLongest;
    Decoded decoded{};
    decoded.halves.back().back() = Decoded::kUnfit;
    if (!piece || piece->size() > kMaxBytes) {
        return decoded;
    }
    std::array<Symbol, kMaxBytes + 1> symbols{};
    Symbol* end = symbols.data();
    Utf8Decoder decoder;
    for (const char byte : *piece) {
        end = decoder.push(static_cast<std::uint8_t>(byte), end);
    }
    const auto length = static_cast<std::size_t>(end - symbols.data());
    if (decoder.idle() && length <= kLongest && *std::max_element(symbols.begin(), symbols.end()) <= 0xFFFF) {
        for (std::size_t i = 0; i < length; ++i) {
            decoded.halves[i / Decoded::kHalf][i % Decoded::kHalf] = static_cast<std::uint16_t>(symbols[i]);
        }
        decoded.halves.back().back() = static_cast<std::uint16_t>(length);
    }
    return decoded;
}

}  // namespace

Vocabulary::Vocabulary(std::span<const Piece> pieces) : starts_{0} {
    for (const Piece& piece : pieces) {
        decoded_.push_back(decode(piece));
        missing_.push_back(!piece);
        bytes_ += piece.value_or("");
        starts_.push_back(bytes_.size());
    }
}

Vocabulary::Piece Vocabulary::piece(Symbol id) const {
    if (id >= size() || missing_[id]) {
        return std::nullopt;
    }
    return std::string_view(bytes_).substr(starts_[id], starts_[id + 1] - starts_[id]);
}

}  // namespace spinguard
