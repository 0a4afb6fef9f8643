// Threads that each add to a counter: handoffs LAYOUT THREADS OPERATIONS MULTIPLICATIONS.
// LAYOUT is same, adjacent, padded, heap or stack. With `count`, the counters are adjacent, and it prints how often a
// thread found that its neighbour's had changed: the line's hand-offs, measured without hardware counters. That needs
// a CPU for each thread.
#include "pin_thread.h"
#include "run_threads.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 8 };

struct tally {
    long hits;
};

_Alignas(64) struct tally tallies[MOST_THREADS * 8];
static struct tally *chosen = tallies;
static long spacing = 1, operations, multiplications, threads, changes;
static bool looks;
static pthread_barrier_t start;

__attribute__((noinline)) void *add_up(void *index) {
    struct tally *own = chosen + (long)index * spacing, *neighbour = chosen + ((long)index + 1) % threads * spacing;
    long seen = 0, changed = 0, product = 3, times = operations, work = multiplications;
    bool is_looking = looks;
    if (is_looking) pin_thread((long)index, 1);
    pthread_barrier_wait(&start);
    for (long operation = 0; operation < times; operation++) {
        __atomic_fetch_add(&own->hits, 1, __ATOMIC_RELAXED);
        if (is_looking) {
            long now = __atomic_load_n(&neighbour->hits, __ATOMIC_RELAXED);
            changed += now != seen;
            seen = now;
        }
        for (long step = 0; step < work; step++) {
            product *= product;
            __asm__ volatile("" : "+r"(product));
        }
    }
    __atomic_fetch_add(&changes, changed, __ATOMIC_RELAXED);
    return NULL;
}

// Apart from main, whose frame would otherwise be both realigned and of varying size, which hides its locals.
__attribute__((noinline)) static void run(void) {
    run_threads(threads, add_up);
}

int main(int argc, char **argv) {
    CHECK(argc == 5);
    _Alignas(64) struct tally on_stack[MOST_THREADS] = {0};
    struct tally *on_heap = aligned_alloc(64, MOST_THREADS * sizeof *on_heap);
    threads = atol(argv[2]), operations = atol(argv[3]), multiplications = atol(argv[4]);
    looks = !strcmp(argv[1], "count");
    spacing = !strcmp(argv[1], "same") ? 0 : !strcmp(argv[1], "padded") ? 8 : 1;
    chosen = !strcmp(argv[1], "heap") ? on_heap : !strcmp(argv[1], "stack") ? on_stack : tallies;
    pthread_barrier_init(&start, NULL, threads);
    run();
    if (looks) printf("%ld\n", changes);
}
