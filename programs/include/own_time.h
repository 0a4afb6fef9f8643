// Work of a known length. The thread's own clock stands still while it has no CPU.

#pragma once

#include <time.h>

static inline long own_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

// Returns the nanoseconds that it really took.
static inline long work_for(long nanoseconds) {
    long start = own_time(), now = start;
    while (now < start + nanoseconds) {
        for (volatile int spin = 0; spin < 2000; spin = spin + 1) {}
        now = own_time();
    }
    return now - start;
}
