#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "symbol.hpp"

namespace spinguard {

[[noreturn]] inline void refuse_token_id(const std::string& id) {
    throw std::invalid_argument("a token id must be from 0 to " + std::to_string(kMaxTokenId) + ", not " + id);
}

inline Symbol checked_token_id(std::int64_t id) {
    if (id < 0 || std::cmp_greater(id, kMaxTokenId)) [[unlikely]] {
        refuse_token_id(std::to_string(id));
    }
    return static_cast<Symbol>(id);
}

}  // namespace spinguard
