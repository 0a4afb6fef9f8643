// Usage: phases. Two threads contend for `early_lock` for a second, and then for `late_lock` until standard input ends.
// Each line of input marks a snapshot.
#include "pin_thread.h"
#include "run_threads.h"
#include "spin_work.h"
#include <contend.h>
#include <sys/prctl.h>

static pthread_mutex_t early_lock = PTHREAD_MUTEX_INITIALIZER, late_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t *_Atomic contended = &early_lock;

NAMED static void take_turn(pthread_mutex_t *lock) {
    pthread_mutex_lock(lock);
    spin_work(1, 400000);
    pthread_mutex_unlock(lock);
    spin_work(1, 50000);
}

static void *worker(void *index) {
    prctl(PR_SET_NAME, "contender");
    pin_thread((long)index, 1);
    for (pthread_mutex_t *lock; (lock = contended);) take_turn(lock);
    return NULL;
}

int main(void) {
    pthread_t threads[] = {start_thread(worker, 0), start_thread(worker, 1)};
    sleep(1);
    contended = &late_lock;
    sleep(1);
    dprintf(1, "ready %d\n", getpid());
    for (int letter; (letter = getchar()) != EOF;)
        if (letter == '\n') CONTEND_SNAPSHOT();
    contended = NULL;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
