#include "arena.hpp"

#include <bit>
#include <new>

#include "prefetch.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace spinguard {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20U;

constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

Arena::Arena(std::size_t block_bytes) : block_bytes_(round_up(block_bytes, kCacheLine)) {}

Arena::Block Arena::take(Arena* arena, std::size_t bytes) {
    if (arena == nullptr || bytes > arena->block_bytes_) {
        return Block(static_cast<std::byte*>(::operator new(bytes, std::align_val_t{kCacheLine})));
    }
    if (arena->free_.empty()) {
        arena->grow();
    }
    Block block(arena->free_.back(), Release(arena));
    arena->free_.pop_back();
    return block;
}

void Arena::grow() {
    const std::size_t bytes = round_up(block_bytes_, kHugePage);
    const std::size_t count = bytes / block_bytes_;
    free_.reserve(std::bit_ceil(block_count_ + count));
    std::unique_ptr<std::byte, FreeChunk> chunk(
        static_cast<std::byte*>(::operator new(bytes, std::align_val_t{kHugePage})));
    std::byte* const memory = chunks_.emplace_back(std::move(chunk)).get();
#ifdef MADV_HUGEPAGE
    madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    block_count_ += count;
    for (std::size_t i = count; i-- > 0;) {
        free_.push_back(memory + (i * block_bytes_));
    }
}

void Arena::Release::operator()(std::byte* block) const noexcept {
    if (arena_ != nullptr) {
        arena_->free_.push_back(block);
    } else {
        ::operator delete(block, std::align_val_t{kCacheLine});
    }
}

void Arena::FreeChunk::operator()(std::byte* chunk) const noexcept {
    ::operator delete(chunk, std::align_val_t{kHugePage});
}

}  // namespace spinguard
