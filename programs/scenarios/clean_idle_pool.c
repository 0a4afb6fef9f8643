// A pool of threads waits for jobs that hardly ever come, while main does the work.
//
// cause: none
#include "run_threads.h"
#include "spin_work.h"

enum { POOL = 8 };
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int jobs;
static bool closing;

NAMED static bool take_job(void) {
    pthread_mutex_lock(&mutex);
    while (!jobs && !closing) pthread_cond_wait(&changed, &mutex);
    bool taken = jobs > 0;
    jobs -= taken;
    pthread_mutex_unlock(&mutex);
    return taken;
}

static void *pool_thread(void *index) {
    while (take_job()) spin_work(1, 100000);
    return index;
}

NAMED static uint64_t compile_unit(uint64_t state) { return spin_work(state, 100000); }

int main(void) {
    pthread_t pool[POOL];
    for (int i = 0; i < POOL; i++) pool[i] = start_thread(pool_thread, i);
    for (int unit = 1; unit <= 7000; unit++) {
        compile_unit(unit);
        if (unit % 500) continue;
        pthread_mutex_lock(&mutex);
        jobs++;
        closing = unit == 7000;
        pthread_mutex_unlock(&mutex);
        pthread_cond_signal(&changed);
    }
    pthread_cond_broadcast(&changed);
    for (int i = 0; i < POOL; i++) pthread_join(pool[i], NULL);
}
