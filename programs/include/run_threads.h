// Starts workers and waits for them. Each is given its index.
#pragma once
#include "check.h"
#include <pthread.h>
#include <stdbool.h>
#include <sys/wait.h>

typedef void *worker_body(void *index);

static inline pthread_t start_thread(worker_body *body, long index) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, (void *)index) == 0);
    return thread;
}

static inline void run_threads(int count, worker_body *body) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++) threads[i] = start_thread(body, i);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static inline void run_pair(worker_body *first, worker_body *second) {
    pthread_t threads[] = {start_thread(first, 0), start_thread(second, 1)};
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}

// The same work as run_pair, without a shared address space.
static inline void run_pair_of_processes(worker_body *first, worker_body *second) {
    pid_t child = fork();
    CHECK(child >= 0);
    pthread_join(child ? start_thread(first, 0) : start_thread(second, 1), NULL);
    if (!child) _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}
