// Two threads play ping-pong on a condition variable. The old version of the calls has another layout, of one word.
//
// build.old_version: -DOLD_VERSION
#include "announce.h"
#include "run_hot.h"

#ifdef OLD_VERSION
__asm__(".symver pthread_cond_init, pthread_cond_init@GLIBC_2.2.5\n"
        ".symver pthread_cond_wait, pthread_cond_wait@GLIBC_2.2.5\n"
        ".symver pthread_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5\n"
        ".symver pthread_cond_signal, pthread_cond_signal@GLIBC_2.2.5\n"
        ".symver pthread_cond_broadcast, pthread_cond_broadcast@GLIBC_2.2.5");
#define CLOCK CLOCK_REALTIME
#else
#define CLOCK CLOCK_MONOTONIC
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static long turn;

static void *play(void *side) {
    for (int rally = 0; rally < 2000; rally++) {
        struct timespec deadline;
        clock_gettime(CLOCK, &deadline);
        deadline.tv_sec += 30;
        pthread_mutex_lock(&mutex);
        while (turn != (long)side) {
            if (side) CHECK(pthread_cond_wait(&changed, &mutex) == 0);
            else CHECK(pthread_cond_timedwait(&changed, &mutex, &deadline) == 0);
        }
        spin_work(1, 20000);
        turn = !turn;
        CHECK((side ? pthread_cond_signal(&changed) : pthread_cond_broadcast(&changed)) == 0);
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

int main(void) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK);
    CHECK(pthread_cond_init(&changed, &attributes) == 0);
    run_threads(2, play);
#ifdef OLD_VERSION
    for (size_t word = 1; word < sizeof changed / sizeof(long); word++) CHECK(((long *)&changed)[word] == 0);
#endif
    announce("every rally was returned");
}
