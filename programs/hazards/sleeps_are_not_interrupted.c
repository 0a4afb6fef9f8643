// Calls that never restart are made without a retry, between hot stretches. The program has a SIGPROF handler, and
// nobody sends it that or any other signal.
#include "announce.h"
#include "run_hot.h"
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>

static int epoll;
static sem_t empty;

static void unexpected(int number) { CHECK(number == 0); }

static void work_then_sleep(void) {
    for (int i = 0; i < 2000; i++) hot_leaf();
    struct epoll_event event;
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    CHECK(sem_clockwait(&empty, CLOCK_MONOTONIC, &deadline) == -1 && errno == ETIMEDOUT);
    CHECK(nanosleep(&(struct timespec){0, 100000}, NULL) == 0);
    CHECK(ppoll(NULL, 0, &(struct timespec){0, 100000}, NULL) == 0);
    CHECK(epoll_wait(epoll, &event, 1, 1) == 0);
}

static void *sleep_long(void *unused) {
    struct epoll_event event;
    CHECK(epoll_wait(epoll, &event, 1, 120) == 0 && poll(NULL, 0, 30) == 0);
    return unused;
}

int main(void) {
    epoll = epoll_create1(0);
    sem_init(&empty, 0, 0);
    for (int number = 1; number < NSIG; number++) signal(number, unexpected);
    pthread_t sleeper = start_thread(sleep_long, 0);
    run_hot(work_then_sleep);
    pthread_join(sleeper, NULL);
    announce("no call was interrupted");
}
