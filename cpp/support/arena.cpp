#include "arena.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <new>

#include "prefetch.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace spinguard {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20U;

constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

#ifdef __linux__
// The heap may hand out memory that is on ordinary pages already. What is mapped and never touched costs nothing.
std::byte* map(std::size_t bytes) {
    void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory != MAP_FAILED ? static_cast<std::byte*>(memory) : throw std::bad_alloc();
}
void unmap(std::byte* memory, std::size_t bytes) noexcept { munmap(memory, bytes); }
#else
std::byte* map(std::size_t bytes) { return static_cast<std::byte*>(::operator new(bytes)); }
void unmap(std::byte* memory, std::size_t /*bytes*/) noexcept { ::operator delete(memory); }
#endif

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
    // Chunks grow with the pool, so that a large one needs few mappings.
    const std::size_t bytes = round_up(block_bytes_ * std::max<std::size_t>(1, block_count_ / 4), kHugePage);
    const std::size_t count = bytes / block_bytes_;
    free_.reserve(std::bit_ceil(block_count_ + count));
    Chunk chunk(map(bytes + kHugePage), Unmap{bytes + kHugePage});
    const auto address = reinterpret_cast<std::uintptr_t>(chunk.get());
    std::byte* const memory = chunk.get() + (round_up(address, kHugePage) - address);
    chunks_.push_back(std::move(chunk));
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

void Arena::Unmap::operator()(std::byte* chunk) const noexcept { unmap(chunk, bytes); }

}  // namespace spinguard
