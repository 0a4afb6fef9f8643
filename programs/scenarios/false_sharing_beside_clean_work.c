// A heavy, innocent function alternates with one that updates falsely shared totals. The fix spaces the totals out.
//
// cause: false-sharing
// function: record_sample
// resource: totals
// culprit: record_sample
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static _Alignas(128) long totals[32];
static bool slow;

NAMED static uint64_t simulate(uint64_t state) { return spin_work(state, 6000); }

NAMED static void record_sample(long *total, uint64_t state) {
    for (int i = 0; i < 1000; i++) __atomic_add_fetch(total, state >> (i & 63) & 1, __ATOMIC_RELAXED);
}

static void *worker(void *index) {
    long *total = &totals[(long)index * (slow ? 1 : 16)];
    uint64_t state = 1;
    for (int step = 0; step < 30000; step++) record_sample(total, state = simulate(state));
    return NULL;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    run_threads(2, worker);
}
