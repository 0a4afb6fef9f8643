// Threads are cancelled in each kind of blocking call, and one exits with a value from three frames down.
//
// build.unwinding: -fexceptions
#include "announce.h"
#include "run_hot.h"
#include <semaphore.h>

enum { COND_WAIT, COND_TIMEDWAIT, SEM_WAIT, READ, JOIN, SLEEP, EXIT, KINDS };
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static sem_t empty;
static int silent_pipe[2], cleanups;
static pthread_t sleeper;

static void clean_up(void *kind) {
    if ((long)kind <= COND_TIMEDWAIT) CHECK(pthread_mutex_unlock(&mutex) == 0);
    cleanups++;
}

NAMED static void block(long kind, int depth) {
    spin_work(1, 20000);
    if (depth > 1) block(kind, depth - 1);
    char byte;
    switch (kind) {
    case COND_WAIT: pthread_cond_wait(&never, &mutex); break;
    case COND_TIMEDWAIT: pthread_cond_timedwait(&never, &mutex, &(struct timespec){time(NULL) + 100, 0}); break;
    case SEM_WAIT: sem_wait(&empty); break;
    case READ: CHECK(read(silent_pipe[0], &byte, 1) == 1); break;
    case JOIN: pthread_join(sleeper, NULL); break;
    case SLEEP: sleep(100); break;
    case EXIT: pthread_exit((void *)42);
    }
}

static void *victim(void *kind) {
    if ((long)kind <= COND_TIMEDWAIT) pthread_mutex_lock(&mutex);
    pthread_cleanup_push(clean_up, kind);
    block((long)kind, 3);
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancel_each_kind(void) {
    cleanups = 0;
    for (long kind = 0; kind < KINDS; kind++) {
        pthread_t thread = start_thread(victim, kind);
        usleep(300);
        if (kind != EXIT) pthread_cancel(thread);
        void *result;
        CHECK(pthread_join(thread, &result) == 0 && result == (kind == EXIT ? (void *)42 : PTHREAD_CANCELED));
    }
    CHECK(cleanups == KINDS);
}

int main(void) {
    CHECK(pipe(silent_pipe) == 0 && sem_init(&empty, 0, 0) == 0);
    sleeper = start_thread(victim, SLEEP);
    run_hot_pair(cancel_each_kind, hot_leaf);
    announce("every cleanup handler ran");
}
