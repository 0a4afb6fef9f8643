// Five hundred threads run hot functions where /dev/shm holds one megabyte, and nothing is left there afterwards.
//
// needs: unshare --map-root-user --mount mount -t tmpfs tmpfs /dev/shm
// launcher: exec unshare -rm sh -c 'mount -t tmpfs -o size=1m tmpfs /dev/shm && "$@" && ls -A /dev/shm' sh "$@"
#include "announce.h"
#include "run_hot.h"

enum { THREADS = 500 };
static pthread_barrier_t all_alive;

static void *work(void *index) {
    pthread_barrier_wait(&all_alive);
    for (int i = 0; i < 500; i++) hot_leaf();
    pthread_barrier_wait(&all_alive);
    return index;
}

int main(void) {
    pthread_barrier_init(&all_alive, NULL, THREADS);
    run_threads(THREADS, work);
    announce("every thread finished");
}
