// Recursive, error-checking, robust, priority-inheriting and process-shared mutexes return what POSIX says.
#include "announce.h"
#include "run_hot.h"
#include "wait_for_child.h"
#include <sys/mman.h>

static pthread_mutex_t *contended;

static pthread_mutex_t *new_mutex(int (*set)(pthread_mutexattr_t *, int), int value) {
    pthread_mutex_t *mutex = mmap(NULL, sizeof *mutex, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    CHECK(set(&attributes, value) == 0 && pthread_mutex_init(mutex, &attributes) == 0);
    return mutex;
}

static void *lock_and_die(void *mutex) {
    CHECK(pthread_mutex_lock(mutex) == 0);
    return NULL;
}

static void *lock_and_die_later(void *mutex) {
    lock_and_die(mutex);
    usleep(20000);
    return NULL;
}

static void check_robust(worker_body *owner) {
    pthread_mutex_t *mutex = new_mutex(pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    for (int recover = 1; recover >= 0; recover--) {
        pthread_t thread = start_thread(owner, (long)mutex);
        while (!__atomic_load_n(&mutex->__data.__lock, __ATOMIC_ACQUIRE)) sched_yield();
        if (owner == lock_and_die) usleep(2000);
        CHECK(pthread_mutex_lock(mutex) == EOWNERDEAD);
        if (recover) CHECK(pthread_mutex_consistent(mutex) == 0);
        CHECK(pthread_mutex_unlock(mutex) == 0 && pthread_join(thread, NULL) == 0);
    }
    CHECK(pthread_mutex_lock(mutex) == ENOTRECOVERABLE && pthread_mutex_lock(mutex) == ENOTRECOVERABLE);
}

static void take_turn(void) {
    errno = EDOM;
    CHECK(pthread_mutex_lock(contended) == 0);
    hot_leaf();
    CHECK(pthread_mutex_unlock(contended) == 0 && errno == EDOM);
}

int main(void) {
    pthread_mutex_t *recursive = new_mutex(pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
    for (int i = 0; i < 3; i++) CHECK(pthread_mutex_lock(recursive) == 0);
    for (int i = 0; i < 3; i++) CHECK(pthread_mutex_unlock(recursive) == 0);
    CHECK(pthread_mutex_unlock(recursive) == EPERM);

    pthread_mutex_t *checked = new_mutex(pthread_mutexattr_settype, PTHREAD_MUTEX_ERRORCHECK);
    CHECK(pthread_mutex_unlock(checked) == EPERM && pthread_mutex_lock(checked) == 0);
    CHECK(pthread_mutex_lock(checked) == EDEADLK && pthread_mutex_trylock(checked) == EBUSY);
    CHECK(pthread_mutex_destroy(checked) == EBUSY && pthread_mutex_unlock(checked) == 0);

    check_robust(lock_and_die);
    check_robust(lock_and_die_later);

    contended = new_mutex(pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
    run_hot(take_turn);

    contended = new_mutex(pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    pid_t child = fork();
    run_hot(take_turn);
    if (child == 0) _exit(0);
    CHECK(exit_code_of(child) == 0);
    announce("every kind kept its rules");
}
