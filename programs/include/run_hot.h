// Keeps code busy on two threads for long enough that a profiler finds it and patches it.
//
// The loops end by the clock, so what a program prints must not depend on how often they ran.
#pragma once
#include "run_threads.h"
#include "spin_work.h"
#include <time.h>

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

#define WHILE_HOT for (double hot_until = seconds_now() + 0.15; seconds_now() < hot_until;)

NAMED __attribute__((unused)) static void hot_leaf(void) { spin_work(1, 1000); }

static inline void *repeat_while_hot(void *step) {
    WHILE_HOT((void (*)(void))step)();
    return NULL;
}

// Repeats `first` on the calling thread and `second` on a new one.
static inline void run_hot_pair(void (*first)(void), void (*second)(void)) {
    pthread_t other = start_thread(repeat_while_hot, (long)second);
    repeat_while_hot((void *)first);
    CHECK(pthread_join(other, NULL) == 0);
}

static inline void run_hot(void (*step)(void)) { run_hot_pair(step, step); }
