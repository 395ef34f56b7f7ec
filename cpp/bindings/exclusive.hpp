// A guard or a pool serves one thread at a time. A second thread gets an error, never a torn stream.
#pragma once

#include <pybind11/pybind11.h>

#include <atomic>
#include <cstddef>
#include <stdexcept>

namespace spinguard::bindings {

// Satisfies std::scoped_lock. It is locked and unlocked with the GIL held, where there is one.
class Exclusive {
public:
    void lock() {
#ifdef Py_GIL_DISABLED
        const bool taken = busy_.exchange(true, std::memory_order_acquire);
#else
        const bool taken = busy_.load(std::memory_order_relaxed);
        busy_.store(true, std::memory_order_relaxed);
#endif
        if (taken) [[unlikely]] {
            refuse();
        }
    }
    void unlock() { busy_.store(false, std::memory_order_release); }

private:
    [[noreturn]] static void refuse() {
        throw std::runtime_error("another thread is using this object: give each thread its own guard or pool");
    }

    std::atomic<bool> busy_{false};
};

// Taking the GIL back can take milliseconds in a busy process, so only work of about 20 microseconds or more gives
// it up. `size` is in characters.
template <class Work>
auto without_gil_if_large(std::size_t size, const Work& work) {
    constexpr std::size_t kLarge = 4096;
    if (size < kLarge) [[likely]] {
        return work();
    }
    const pybind11::gil_scoped_release released;
    return work();
}

// What a token counts as in `without_gil_if_large`.
constexpr std::size_t kCharactersPerToken = 4;

}  // namespace spinguard::bindings
