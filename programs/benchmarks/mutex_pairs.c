// Locks and unlocks a private mutex COUNT times on each of THREADS threads: `mutex_pairs THREADS COUNT`.
#include "run_threads.h"
#include <stdlib.h>

static long count;

static void *locker(void *index) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (long pair = 0; pair < count; pair++) {
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
    }
    return index;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    count = atol(argv[2]);
    run_threads(atoi(argv[1]), locker);
}
