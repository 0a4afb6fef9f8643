// Usage: noisy_server NOISE REQUESTS. A server on loopback, its client, and one kind of planted noise: none, hog,
// neighbour, lock, faults, fsync, sleep or work. At the end it prints the id of each request that the noise really
// delayed, as the request itself saw it. Ids count from 1, as calls of `handle` do.
//
// build.marked: -DMARKED
#include "loopback.h"
#include "pin_thread.h"
#include "run_threads.h"
#include "spin_work.h"
#include <contend.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

enum { STEPS = 40000, ONE_IN = 37, PAGES = 600, PAGE = 4096, BURST_NS = 3000000, PERIOD_NS = 25000000, FELT_NS = 600000 };
static const char *noise;
static long requests;
static bool *was_hit;
static struct connection line;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static int journal;
// How long the hog has run in all.
static _Atomic long *hogged;

static bool is(const char *name) { return !strcmp(noise, name); }

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

NAMED static void rebuild_index(void) { spin_work(1, 30 * STEPS); }

NAMED static void handle(long id) {
    long hogged_before = *hogged, start = now(CLOCK_MONOTONIC);
    pthread_mutex_lock(&table_lock);
    was_hit[id] = is("lock") && now(CLOCK_MONOTONIC) - start > FELT_NS;
    pthread_mutex_unlock(&table_lock);
    spin_work(id, STEPS);
    was_hit[id] |= *hogged - hogged_before > FELT_NS;
    if (id % ONE_IN) return;
    start = now(CLOCK_MONOTONIC);
    if (is("faults")) {
        char *fresh = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(fresh != MAP_FAILED && madvise(fresh, PAGES * PAGE, MADV_NOHUGEPAGE) == 0);
        for (int page = 0; page < PAGES; page++) ((volatile char *)fresh)[page * PAGE] = 1;
        munmap(fresh, PAGES * PAGE);
    }
    static char entry[64 * 1024];
    if (is("fsync")) CHECK(write(journal, entry, sizeof entry) > 0 && fsync(journal) == 0);
    if (is("sleep")) usleep(2000);
    if (is("work")) rebuild_index();
    was_hit[id] |= (is("faults") || is("fsync") || is("sleep") || is("work")) && now(CLOCK_MONOTONIC) - start > FELT_NS;
}

static void *serve(void *unused) {
    prctl(PR_SET_NAME, "server");
    pin_thread(0, 1);
    for (long id; recv(line.server, &id, sizeof id, MSG_WAITALL) == sizeof id;) {
#ifdef MARKED
        CONTEND_REQUEST_BEGIN("get", id);
        handle(id);
        CONTEND_REQUEST_END("get", id);
#else
        handle(id);
#endif
        CHECK(send(line.server, &id, sizeof id, 0) == sizeof id);
    }
    return unused;
}

static void *compact(void *unused) {
    prctl(PR_SET_NAME, "compactor");
    pin_thread(is("lock"), 1);
    for (long next = now(CLOCK_MONOTONIC);;) {
        next += PERIOD_NS;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){next / 1000000000, next % 1000000000}, NULL);
        if (is("lock")) pthread_mutex_lock(&table_lock);
        for (long start = now(CLOCK_THREAD_CPUTIME_ID), before = *hogged, ran = 0; ran < BURST_NS; spin_work(1, 10000)) {
            ran = now(CLOCK_THREAD_CPUTIME_ID) - start;
            if (!is("lock")) *hogged = before + ran;
        }
        if (is("lock")) pthread_mutex_unlock(&table_lock);
    }
    return unused;
}

// The client keeps a few requests in flight, so that the server is always at work when the noise comes.
static void ask(void) {
    enum { IN_FLIGHT = 8 };
    pin_thread(1, 1);
    for (long id = 1, answer; id <= requests + IN_FLIGHT; id++) {
        if (id <= requests) CHECK(send(line.client, &id, sizeof id, 0) == sizeof id);
        if (id > IN_FLIGHT) CHECK(recv(line.client, &answer, sizeof answer, MSG_WAITALL) == sizeof answer);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    noise = argv[1], requests = atol(argv[2]), was_hit = calloc(requests + 1, 1), line = open_connection();
    hogged = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    send_without_delay(line.client), send_without_delay(line.server);
    if (is("fsync")) CHECK((journal = open("journal", O_WRONLY | O_CREAT | O_TRUNC, 0600)) >= 0);
    pid_t neighbour = is("neighbour") ? fork() : -1;
    if (!neighbour) prctl(PR_SET_PDEATHSIG, SIGKILL), compact(NULL);
    if (is("hog") || is("lock")) start_thread(compact, 0);
    pthread_t server = start_thread(serve, 0);
    ask();
    shutdown(line.client, SHUT_WR);
    pthread_join(server, NULL);
    if (neighbour > 0) kill(neighbour, SIGKILL), waitpid(neighbour, NULL, 0);
    for (long id = 1; id <= requests; id++)
        if (was_hit[id]) printf("%ld\n", id);
}
