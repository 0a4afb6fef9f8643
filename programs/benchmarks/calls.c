// Calls a tiny function COUNT times on each of THREADS threads: `calls THREADS COUNT`.
#include "run_threads.h"
#include "spin_work.h"
#include <stdlib.h>

static long count;

NAMED static uint64_t traced_leaf(uint64_t state) { return spin_work(state, 2); }

static void *caller(void *index) {
    uint64_t state = (long)index;
    for (long call = 0; call < count; call++) state = traced_leaf(state);
    return (void *)state;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    count = atol(argv[2]);
    run_threads(atoi(argv[1]), caller);
}
