// Waits for a line of input, and then makes far more accesses than a ring holds, on two threads that wait for each other.
#include "run_threads.h"

static _Atomic int turn;

static void *work(void *index) {
    for (int round = 0; round < 20; round++) {
        while (turn != (long)index) {}
        for (volatile int i = 0; i < 500000; i++) {}
        turn = !index;
    }
    return NULL;
}

int main(void) {
    CHECK(puts("ready") >= 0 && fflush(stdout) == 0 && getchar() == '\n');
    run_threads(2, work);
    puts("done");
}
