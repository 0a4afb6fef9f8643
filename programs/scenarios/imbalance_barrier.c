// One thread gets most of the rows of every step, and the other waits at the barrier. The fix splits them evenly.
//
// cause: imbalance
// function: run_steps
// resource: step_barrier
// culprit: relax_rows
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static pthread_barrier_t step_barrier;
static int rows[2] = {50, 50};

NAMED static uint64_t relax_rows(uint64_t residual, int count) { return spin_work(residual, count * 200000l); }

NAMED static void *run_steps(void *index) {
    uint64_t residual = 1;
    for (int step = 0; step < 55; step++) {
        residual = relax_rows(residual, rows[(long)index]);
        pthread_barrier_wait(&step_barrier);
    }
    return NULL;
}

int main(int argc, char **argv) {
    if (is_slow(argc, argv)) rows[0] = 88, rows[1] = 12;
    pthread_barrier_init(&step_barrier, NULL, 2);
    run_threads(2, run_steps);
}
