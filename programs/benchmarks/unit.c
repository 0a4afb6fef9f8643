// An object file to link with `ballast`: two threads count in neighbouring fields, whose names are in its debug
// information.
//
// build: -c
#include "run_threads.h"

static struct { volatile long sent, received; } totals __attribute__((aligned(64)));

static void *count(void *index) {
    for (long pass = 0; pass < 20000000; pass++) __atomic_add_fetch(index ? &totals.sent : &totals.received, 1, 0);
    return index;
}

int main(void) { run_threads(2, count); }
