// Threads allocate blocks too large for the per-thread cache from a single malloc arena. The fix allows an arena each.
//
// cause: lock
// function: build_message
// resource: malloc | arena | free
// culprit: build_message
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"
#include <malloc.h>

enum { PARTS = 16 };

NAMED static void build_message(uint64_t seed) {
    char *volatile parts[PARTS];
    for (int i = 0; i < PARTS; i++) parts[i] = malloc(1100 + ((seed = spin_work(seed, 20)) >> 54));
    for (int i = 0; i < PARTS; i++) free(parts[i]);
}

static void *worker(void *index) {
    for (int message = 0; message < 400000; message++) build_message((long)index + message);
    return NULL;
}

int main(int argc, char **argv) {
    mallopt(M_ARENA_MAX, is_slow(argc, argv) ? 1 : 8);
    // Keeps the heap from growing and shrinking, which would add page faults to the picture.
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    run_threads(2, worker);
}
