// Threads compute for DELAY steps, then update a counter under a mutex. The fix is a counter each.
//
// cause: lock
// function: update_counter
// resource: counters
// culprit: update_counter
// sweep: 0 500 1000 2000 4000 8000 16000 64000
// build.varying: -DVARYING
// sweep.varying:
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static struct counter {
    _Alignas(128) pthread_mutex_t mutex;
    uint64_t value;
} counters[2] = {{PTHREAD_MUTEX_INITIALIZER, 0}, {PTHREAD_MUTEX_INITIALIZER, 0}};
static bool slow;
static long delay;
enum { UPDATE_STEPS = 2000 };

NAMED static void update_counter(struct counter *counter, long steps) {
    pthread_mutex_lock(&counter->mutex);
    counter->value = spin_work(counter->value, steps);
    pthread_mutex_unlock(&counter->mutex);
}

static void *worker(void *index) {
    uint64_t state = 1;
    for (long round = 350000000 / (delay + UPDATE_STEPS); round > 0; round--) {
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
    delay = delay_or(500, argc, argv);
    run_threads(2, worker);
}
