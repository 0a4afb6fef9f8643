// Usage: noisy_server NOISE REQUESTS. A server on loopback, its client, and one kind of planted noise: none, hog, lock,
// faults, fsync, sleep or work. At the end it prints the id of each request that the noise delayed, as the request itself
// saw it; but not of one that the machine's other load delayed about as much. Ids count from 1, as calls of `handle` do.
//
// build.marked: -DMARKED
#include "loopback.h"
#include "pin_thread.h"
#include "run_threads.h"
#include "spin_work.h"
#include <contend.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

enum { STEPS = 40000, ONE_IN = 37, PAGES = 600, PAGE = 4096, BURST_NS = 3000000, PERIOD_NS = 25000000, FELT_NS = 300000 };
static const char *noise;
static long requests;
static bool *was_hit;
static struct connection line;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static int journal, scheduler_totals;
// How long the hog has run in all.
static _Atomic long hogged;

static bool is(const char *name) { return !strcmp(noise, name); }

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

NAMED static void rebuild_index(void) { spin_work(1, 30 * STEPS); }

// How long this thread has waited for a CPU in all.
static long kept_waiting(void) {
    char text[64] = "";
    CHECK(syscall(SYS_pread64, scheduler_totals, text, sizeof text - 1, 0) > 0);
    return atol(strchr(text, ' '));
}

NAMED static void touch_fresh_memory(void) {
    char *fresh = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(fresh != MAP_FAILED && madvise(fresh, PAGES * PAGE, MADV_NOHUGEPAGE) == 0);
    for (int page = 0; page < PAGES; page++) ((volatile char *)fresh)[page * PAGE] = 1;
    munmap(fresh, PAGES * PAGE);
}

NAMED static void handle(long id) {
    static char entry[64 * 1024];
    long hogged_before = hogged, waited = kept_waiting(), start = now(CLOCK_MONOTONIC);
    pthread_mutex_lock(&table_lock);
    pthread_mutex_unlock(&table_lock);
    if (id % ONE_IN == 0) {
        if (is("faults")) touch_fresh_memory();
        if (is("fsync")) CHECK(write(journal, entry, sizeof entry) > 0 && fsync(journal) == 0);
        if (is("sleep")) usleep(2000);
        if (is("work")) rebuild_index();
    }
    long delay = now(CLOCK_MONOTONIC) - start;
    spin_work(id, STEPS);
    waited = kept_waiting() - waited;
    bool is_planted = is("lock") || (id % ONE_IN == 0 && !is("none"));
    was_hit[id] = is("hog") ? hogged - hogged_before > FELT_NS : is_planted && delay > FELT_NS + 3 * waited;
}

static void *serve(void *unused) {
    prctl(PR_SET_NAME, "server");
    pin_thread(0, 1);
    CHECK((scheduler_totals = open("/proc/thread-self/schedstat", O_RDONLY)) >= 0);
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
        for (long start = now(CLOCK_THREAD_CPUTIME_ID), before = hogged, ran = 0; ran < BURST_NS; spin_work(1, 10000)) {
            ran = now(CLOCK_THREAD_CPUTIME_ID) - start;
            if (!is("lock")) hogged = before + ran;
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
    send_without_delay(line.client), send_without_delay(line.server);
    if (is("fsync")) CHECK((journal = open("journal", O_WRONLY | O_CREAT | O_TRUNC, 0600)) >= 0);
    if (is("hog") || is("lock")) start_thread(compact, 0);
    pthread_t server = start_thread(serve, 0);
    ask();
    shutdown(line.client, SHUT_WR);
    pthread_join(server, NULL);
    for (long id = 1; id <= requests; id++)
        if (was_hit[id]) printf("%ld\n", id);
}
