// Prints the result and errno of the try, timed and clock form of every wait: on objects that are free and that another
// thread holds, with good and bad deadlines.
#include "announce.h"
#include "run_hot.h"
#include <linux/futex.h>
#include <semaphore.h>
#include <sys/syscall.h>

#define SHOW(call) (errno = EDOM, show(#call, call))
#define TAKE(call, release) (SHOW(call) == 0 ? release : 0)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, own = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spin;
static pthread_barrier_t barrier;
static sem_t semaphore;

static long show(const char *call, long result) {
    printf("%s = %ld, errno %d\n", call, result, errno);
    return result;
}

static const struct timespec *soon(clockid_t clock) {
    static struct timespec deadline;
    clock_gettime(clock, &deadline);
    deadline.tv_nsec += 1000000;
    if (deadline.tv_nsec >= 1000000000) deadline = (struct timespec){deadline.tv_sec + 1, 0};
    return &deadline;
}

static const struct timespec *malformed(clockid_t clock) {
    static const struct timespec deadline = {1, -1};
    (void)clock;
    return &deadline;
}

static void try_everything(const struct timespec *(*by)(clockid_t), clockid_t clock) {
    TAKE(pthread_mutex_trylock(&mutex), pthread_mutex_unlock(&mutex));
    TAKE(pthread_mutex_timedlock(&mutex, by(CLOCK_REALTIME)), pthread_mutex_unlock(&mutex));
    TAKE(pthread_mutex_clocklock(&mutex, clock, by(clock)), pthread_mutex_unlock(&mutex));
    TAKE(pthread_rwlock_tryrdlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    TAKE(pthread_rwlock_trywrlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    TAKE(pthread_rwlock_timedrdlock(&rwlock, by(CLOCK_REALTIME)), pthread_rwlock_unlock(&rwlock));
    TAKE(pthread_rwlock_timedwrlock(&rwlock, by(CLOCK_REALTIME)), pthread_rwlock_unlock(&rwlock));
    TAKE(pthread_rwlock_clockrdlock(&rwlock, clock, by(clock)), pthread_rwlock_unlock(&rwlock));
    TAKE(pthread_rwlock_clockwrlock(&rwlock, clock, by(clock)), pthread_rwlock_unlock(&rwlock));
    TAKE(pthread_spin_trylock(&spin), pthread_spin_unlock(&spin));
    TAKE(sem_trywait(&semaphore), sem_post(&semaphore));
    TAKE(sem_timedwait(&semaphore, by(CLOCK_REALTIME)), sem_post(&semaphore));
    TAKE(sem_clockwait(&semaphore, clock, by(clock)), sem_post(&semaphore));
    pthread_mutex_lock(&own);
    SHOW(pthread_cond_timedwait(&never, &own, by(CLOCK_REALTIME)));
    SHOW(pthread_cond_clockwait(&never, &own, clock, by(clock)));
    SHOW(pthread_mutex_unlock(&own));
}

static void try_each_deadline(void) {
    try_everything(soon, CLOCK_MONOTONIC);
    try_everything(soon, CLOCK_PROCESS_CPUTIME_ID);
    try_everything(malformed, CLOCK_MONOTONIC);
}

static void *hold_everything(void *unused) {
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    pthread_spin_lock(&spin);
    sem_wait(&semaphore);
    SHOW(pthread_rwlock_rdlock(&rwlock));
    SHOW(pthread_rwlock_wrlock(&rwlock));
    for (int i = 0; i < 2; i++) pthread_barrier_wait(&barrier);
    pthread_mutex_unlock(&mutex);
    pthread_rwlock_unlock(&rwlock);
    pthread_spin_unlock(&spin);
    sem_post(&semaphore);
    return unused;
}

int main(void) {
    pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE);
    sem_init(&semaphore, 0, 1);
    pthread_barrier_init(&barrier, NULL, 1);
    SHOW(pthread_barrier_wait(&barrier));
    SHOW(pthread_barrier_destroy(&barrier));
    SHOW(pthread_cond_wait(&never, &own));
    try_each_deadline();

    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t holder = start_thread(hold_everything, 0);
    pthread_barrier_wait(&barrier);
    try_each_deadline();
    SHOW(pthread_join(pthread_self(), NULL));
    SHOW(pthread_tryjoin_np(holder, NULL));
    SHOW(pthread_timedjoin_np(holder, NULL, soon(CLOCK_REALTIME)));
    SHOW(pthread_clockjoin_np(holder, NULL, CLOCK_MONOTONIC, soon(CLOCK_MONOTONIC)));
    pthread_barrier_wait(&barrier);
    TAKE(pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex));
    TAKE(pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    TAKE(pthread_spin_lock(&spin), pthread_spin_unlock(&spin));
    SHOW(sem_wait(&semaphore));
    SHOW(pthread_join(holder, NULL));

    int word = 0;
    SHOW(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, NULL));
    SHOW(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0, soon(CLOCK_MONOTONIC), NULL, -1));
    SHOW(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0, soon(CLOCK_MONOTONIC), NULL, 0));
    SHOW(syscall(SYS_futex, NULL, FUTEX_WAIT_PRIVATE, 0, NULL));
    SHOW(syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1));
    SHOW(syscall(SYS_close, -1));
    announce("that is every wait");
}
