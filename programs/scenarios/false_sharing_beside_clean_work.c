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

NAMED static uint64_t simulate(uint64_t state, long steps) { return spin_work(state, steps); }

NAMED static void record_sample(long *total, uint64_t state, long events) {
    for (long i = 0; i < events; i++) __atomic_add_fetch(total, state >> (i & 63) & 1, __ATOMIC_RELAXED);
}

static void *worker(void *index) {
    long *total = &totals[(long)index * (slow ? 1 : 16)];
    uint64_t state = (long)index;
    // With steps of one length the threads would settle into taking turns, and never meet on the line.
    for (int step = 0; step < 45000; step++) {
        long steps = input_size(&state, 5000), events = input_size(&state, 1500);
        state = simulate(state, steps);
        record_sample(total, state, events);
    }
    return NULL;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    run_threads(2, worker);
}
