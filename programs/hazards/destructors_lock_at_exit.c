// Key destructors, in every round that libc allows, and an atexit handler lock, free and call hot functions.
#include "announce.h"
#include "run_hot.h"
#include <limits.h>
#include <stdlib.h>

static pthread_key_t key;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread int *rounds_seen;

static void lock_and_work(void) {
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < 20; i++) hot_leaf();
    pthread_mutex_unlock(&mutex);
}

static void destroy(void *block) {
    lock_and_work();
    free(block);
    if (++*rounds_seen < PTHREAD_DESTRUCTOR_ITERATIONS) pthread_setspecific(key, malloc(2000));
}

static void *set_key(void *rounds) {
    rounds_seen = rounds;
    pthread_setspecific(key, malloc(2000));
    return NULL;
}

static void end_a_thread(void) {
    int rounds = 0;
    pthread_join(start_thread(set_key, (long)&rounds), NULL);
    CHECK(rounds == PTHREAD_DESTRUCTOR_ITERATIONS);
}

static void at_exit(void) {
    end_a_thread();
    lock_and_work();
    announce("every destructor ran");
}

int main(void) {
    pthread_key_create(&key, destroy);
    atexit(at_exit);
    run_hot_pair(end_a_thread, lock_and_work);
}
