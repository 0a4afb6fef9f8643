// Each thread increments its own word of one cache line, with DELAY steps between increments. The fix is a line each.
//
// cause: false-sharing
// function: increment_slot
// resource: slots
// culprit: increment_slot
// sweep: 0 10 20 40 80 160 640 2560
// build.varying: -DVARYING
// sweep.varying:
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static _Alignas(128) long slots[32];
static bool slow;
static long delay;
enum { BATCH = 100 };

NAMED static void increment_slot(long *slot, long times, long pause) {
    for (long i = 0; i < times; i++) spin_work(__atomic_add_fetch(slot, 1, __ATOMIC_SEQ_CST), pause);
}

static void *worker(void *index) {
    long *slot = &slots[(long)index * (slow ? 1 : 16)];
    uint64_t state = 1;
    for (long round = 600000000 / BATCH / (delay + 6); round > 0; round--) {
        long times = BATCH;
#ifdef VARYING
        times = input_size(&state, times);
#endif
        increment_slot(slot, times, delay);
    }
    return (void *)state;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    delay = delay_or(10, argc, argv);
    run_threads(2, worker);
}
