// The bytes of each token id. Immutable, and shared by every stream.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "symbol.hpp"

namespace spinguard {

class Vocabulary {
public:
    // A piece decoded ahead of time, so that a token is one or two copies of a fixed size from one cache line.
    struct alignas(32) Decoded {
        // The length for a piece that is missing, too long, or not whole characters of the basic plane.
        static constexpr std::uint16_t kUnfit = 0xFFFF;
        static constexpr std::size_t kHalf = 8;

        // The symbols, and last their number.
        std::array<std::array<std::uint16_t, kHalf>, 2> halves;

        [[nodiscard]] std::uint16_t length() const { return halves.back().back(); }
    };

    // An id without a piece is opaque, like an id past the table.
    using Piece = std::optional<std::string_view>;
    explicit Vocabulary(std::span<const Piece> pieces);

    [[nodiscard]] std::size_t size() const { return decoded_.size(); }
    [[nodiscard]] std::span<const Decoded> decoded() const { return decoded_; }
    [[nodiscard]] Piece piece(Symbol id) const;

private:
    std::vector<Decoded> decoded_;
    std::vector<bool> missing_;
    std::vector<std::size_t> starts_;
    std::string bytes_;
};

}  // namespace spinguard
