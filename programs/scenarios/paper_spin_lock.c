// Threads compute for DELAY steps, then update a counter under a spin lock. The fix is a counter each.
//
// cause: lock
// function: update_counter
// resource: counters
// culprit: update_counter
// sweep: 0 100 200 400 800 1600 6400 25600
// build.varying: -DVARYING
// sweep.varying:
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static struct counter {
    _Alignas(128) pthread_spinlock_t lock;
    uint64_t value;
} counters[2];
static bool slow;
static long delay;
enum { UPDATE_STEPS = 600 };

NAMED static void update_counter(struct counter *counter, long steps) {
    pthread_spin_lock(&counter->lock);
    counter->value = spin_work(counter->value, steps);
    pthread_spin_unlock(&counter->lock);
}

static void *worker(void *index) {
    uint64_t state = 1;
    for (long round = 400000000 / (delay + UPDATE_STEPS); round > 0; round--) {
        state = spin_work(state, delay);
        long steps = UPDATE_STEPS;
#ifdef VARYING
        steps = input_size(&state, steps);
#endif
        update_counter(&counters[slow ? 0 : (long)index], steps);
    }
    return NULL;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    delay = delay_or(100, argc, argv);
    for (int i = 0; i < 2; i++) pthread_spin_init(&counters[i].lock, PTHREAD_PROCESS_PRIVATE);
    run_threads(2, worker);
}
