// A single thread locks, allocates, sleeps and does uneven work, with nobody to disturb it.
//
// cause: none
#include "spin_work.h"
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

NAMED static void process_item(long size) {
    pthread_mutex_lock(&mutex);
    void *volatile scratch = malloc(size);
    spin_work(1, size);
    free(scratch);
    pthread_mutex_unlock(&mutex);
}

int main(void) {
    uint64_t state = 1;
    for (int item = 0; item < 100000; item++) {
        process_item(input_size(&state, 5000));
        if (item % 1000 == 0) usleep(1000);
    }
}
