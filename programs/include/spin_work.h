// Work that touches no memory, so that it can neither suffer nor cause interference.
#pragma once
#include <stdint.h>

// Keeps a function under its own name: not inlined, cloned or merged with a twin.
#define NAMED __attribute__((noipa))

// About a nanosecond per step. Always inlined, so that the time belongs to the caller.
static inline __attribute__((always_inline)) uint64_t spin_work(uint64_t state, long steps) {
    for (long step = 0; step < steps; step++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        __asm__ volatile("" : "+r"(state));
    }
    return state;
}

// A size from 1 to about 4 * mean, mostly small, that stands for the size of an input.
static inline __attribute__((always_inline)) long input_size(uint64_t *state, long mean) {
    *state = spin_work(*state, 1);
    long draw = *state >> 56;
    return 1 + (draw * draw * draw * 4 * mean >> 24);
}
