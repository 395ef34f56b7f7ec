// Turns any bytes into a configuration, a text, cuts and pool operations, and aborts if a guarantee fails on them.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

#define EXPECT(condition)                                                                 \
    do {                                                                                  \
        if (!(condition)) {                                                               \
            std::fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition); \
            std::abort();                                                                 \
        }                                                                                 \
    } while (false)

// Returns the kind that fired, or -1.
int run_scenario(std::span<const std::uint8_t> bytes);
