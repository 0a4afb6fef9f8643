// Has COUNT of one thing, and as little else as it can: `growth AXIS COUNT`. Its threads contend, so that there is
// something to report on each of those things.
#include "run_threads.h"
#include "spin_work.h"
#include <contend.h>
#include <stdlib.h>
#include <string.h>

static long count;
static pthread_mutex_t *locks;
static pthread_barrier_t all_alive;

NAMED static void work_under(pthread_mutex_t *lock, long steps) {
    pthread_mutex_lock(lock);
    spin_work(1, steps);
    pthread_mutex_unlock(lock);
}

static void *events(void *index) {
    for (long pass = 0; pass < count / 4; pass++) {
        CONTEND_SPAN("pass");
        spin_work(pass, 50);
    }
    return index;
}

static void *threads(void *index) {
    pthread_barrier_wait(&all_alive);
    for (int pass = 0; pass < 20; pass++) work_under(locks, 10000);
    pthread_barrier_wait(&all_alive);
    return index;
}

static void *process(void *index) {
    for (int pass = 0; pass < 20; pass++) work_under(locks, 10000);
    return index;
}

static void *each_lock(void *index) {
    for (long lock = 0; lock < count; lock++) {
        pthread_barrier_wait(&all_alive);
        work_under(locks + lock, 5000);
    }
    return index;
}

// All are alive at once.
static void *tasks(void *index) {
    for (int round = 0; round < 2; round++) {
        for (long task = 1 + (long)index; task <= count; task += 2) {
            if (!round) CONTEND_TASK_CREATE(task, "worker");
            CONTEND_TASK_SWITCH(task);
            work_under(locks, 200);
            if (round) CONTEND_TASK_END(task);
            else CONTEND_TASK_SUSPEND(task);
        }
    }
    return index;
}

static void *requests(void *index) {
    for (long id = 1 + (long)index; id <= count; id += 2) {
        CONTEND_REQUEST_BEGIN("get", id);
        work_under(locks, id % 1000 > 1 ? 200 : 20000);
        CONTEND_REQUEST_END("get", id);
    }
    return index;
}

// All are alive at once, and each is a link of a list.
static void *objects(void *list) {
    list = NULL;
    for (long object = 0; object < count / 2; object++) {
        void **link = malloc(16 + object % 7 * 16);
        *link = list;
        list = link;
    }
    for (void *next; list; list = next) {
        next = *(void **)list;
        free(list);
    }
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    const char *axis = argv[1];
    count = atof(argv[2]);
    locks = calloc(strcmp(axis, "locks") ? 1 : count, sizeof *locks);
    int thread_count = strcmp(axis, "threads") ? 2 : count;
    pthread_barrier_init(&all_alive, NULL, thread_count);
    for (long child = 0; !strcmp(axis, "processes") && child < count; child++) {
        if (fork() == 0) _exit((run_threads(2, process), 0));
        wait(NULL);
    }
    const struct { const char *axis; worker_body *body; } bodies[] = {
        {"events", events}, {"threads", threads},   {"locks", each_lock},
        {"tasks", tasks},   {"requests", requests}, {"objects", objects},
    };
    for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
        if (!strcmp(axis, bodies[i].axis)) run_threads(thread_count, bodies[i].body);
    }
}
