// The worker is pinned to the CPU that another process keeps busy. The fix pins it to the next one.
//
// cause: preemption
// function: filter_block | filter_signal
// resource: CPU | process
// neighbour: hog
#include "arguments.h"
#include "pin_thread.h"
#include "run_threads.h"
#include "spin_work.h"

static bool slow;

NAMED static uint64_t filter_block(uint64_t state) { return spin_work(state, 100000); }

static void *filter_signal(void *index) {
    pin_thread(slow ? 0 : 1, 1);
    uint64_t state = (long)index;
    for (int block = 0; block < 4300; block++) state = filter_block(state);
    return NULL;
}

static void hog(void) {
    pin_thread(0, 1);
    alarm(60);
    puts("ready");
    fflush(stdout);
    for (;;) spin_work(1, 1000000);
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "hog")) hog();
    slow = is_slow(argc, argv);
    run_threads(1, filter_signal);
}
