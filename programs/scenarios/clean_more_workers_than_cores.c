// Eight equal workers keep two CPUs busy. They wait for a CPU most of the time, but fewer would finish no sooner.
//
// cause: none
#include "pin_thread.h"
#include "run_threads.h"
#include "spin_work.h"

NAMED static uint64_t hash_chunk(uint64_t state) { return spin_work(state, 20000); }

static void *worker(void *index) {
    uint64_t state = (long)index;
    for (int chunk = 0; chunk < 9000; chunk++) state = hash_chunk(state);
    return NULL;
}

int main(void) {
    pin_thread(0, 2);
    run_threads(8, worker);
}
