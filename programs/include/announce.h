// Says what went well on both streams, so that anything a profiler adds to either before then is noticed.
#pragma once
#include <stdio.h>

static inline void announce(const char *what) {
    puts(what);
    fflush(stdout);
    fprintf(stderr, "%s\n", what);
}
