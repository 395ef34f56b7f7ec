// Blocks of one size for a pool's streams, cut from huge pages where the system has them. A step touches thousands of
// streams, and on ordinary pages each would cost a TLB miss, and each new one several page faults.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace spinguard {

class Arena {
public:
    class Release {
    public:
        explicit Release(Arena* arena = nullptr) : arena_(arena) {}
        void operator()(std::byte* block) const noexcept;

    private:
        Arena* arena_;
    };
    using Block = std::unique_ptr<std::byte, Release>;

    explicit Arena(std::size_t block_bytes);

    // Uninitialised memory, aligned to a cache line: from `arena` if there is one and the size fits, else from the
    // heap. An arena outlives its blocks.
    static Block take(Arena* arena, std::size_t bytes);

private:
    struct Unmap {
        std::size_t bytes;
        void operator()(std::byte* chunk) const noexcept;
    };
    using Chunk = std::unique_ptr<std::byte, Unmap>;

    void grow();

    std::size_t block_bytes_;
    std::size_t block_count_ = 0;
    std::vector<Chunk> chunks_;
    // Has room for every block, so that releasing one cannot fail.
    std::vector<std::byte*> free_;
};

}  // namespace spinguard
