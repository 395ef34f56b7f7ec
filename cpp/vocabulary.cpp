#include "vocabulary.hpp"

#include <algorithm>

#include "utf8.hpp"

namespace spinguard {
namespace {

Vocabulary::Decoded decode(Vocabulary::Piece piece) {
    using Decoded = Vocabulary::Decoded;
    Decoded decoded{};
    decoded.slots.back() = Decoded::kUnfit;
    constexpr std::size_t kMaxBytes = 3 * Decoded::kCapacity;
    if (!piece || piece->size() > kMaxBytes) {
        return decoded;
    }
    std::array<Symbol, kMaxBytes + 1> symbols{};
    Symbol* end = symbols.data();
    Utf8Decoder decoder;
    for (const char byte : *piece) {
        end = decoder.push(static_cast<std::uint8_t>(byte), end);
    }
    const std::span<const Symbol> text(symbols.data(), end);
    if (decoder.idle() && text.size() <= Decoded::kCapacity &&
        std::all_of(text.begin(), text.end(), [](Symbol symbol) { return symbol <= 0xFFFF; })) {
        std::transform(text.begin(), text.end(), decoded.slots.begin(),
                       [](Symbol symbol) { return static_cast<std::uint16_t>(symbol); });
        decoded.slots.back() = static_cast<std::uint16_t>(text.size());
    }
    return decoded;
}

}  // namespace

Vocabulary::Vocabulary(std::span<const Piece> pieces) : starts_{0} {
    decoded_.reserve(pieces.size());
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
