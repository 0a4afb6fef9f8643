// A scheduler of the program's own: two workers on one CPU take turns at four tasks, ROUNDS times each. Task N works N
// times as long as the first, and the last also sleeps. Prints the CPU time that the kernel charged each task.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <contend.h>

#include "own_time.h"
#include "pin_thread.h"

enum { TASKS = 4, WORKERS = 2, UNIT_NS = 500000 };

static const char *const names[TASKS] = {"parse", "plan", "say \"hi\", \033[2J", "nap"};
static long rounds, turns[TASKS], charged[TASKS];
static int queue[TASKS], head, waiting, alive = TASKS;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noipa)) void compute(long nanoseconds) {
    work_for(nanoseconds);
}

static void make_ready(int task) {
    CONTEND_TASK_WAKE(task + 1);
    queue[(head + waiting++) % TASKS] = task;
}

static void take_turn(int task) {
    CONTEND_TASK_SWITCH(task + 1);
    long start = own_time();
    if (turns[task] == 0) CONTEND_SPAN_BEGIN("life");
    CONTEND_EVENT("turn", task, turns[task]);
    compute((task + 1) * UNIT_NS);
    if (task == TASKS - 1) usleep(1000);
    charged[task] += own_time() - start;
    if (++turns[task] == rounds) {
        CONTEND_SPAN_END("life");
        CONTEND_TASK_END(task + 1);
    } else {
        CONTEND_TASK_SUSPEND(task + 1);
    }
}

static void *work(void *name) {
    pthread_setname_np(pthread_self(), name);
    pthread_mutex_lock(&lock);
    while (waiting > 0) {
        int task = queue[head];
        head = (head + 1) % TASKS, waiting--;
        pthread_mutex_unlock(&lock);
        take_turn(task);
        pthread_mutex_lock(&lock);
        if (turns[task] < rounds) make_ready(task);
        else CONTEND_COUNTER("alive", --alive);
    }
    pthread_mutex_unlock(&lock);
    return 0;
}

int main(int count, char **arguments) {
    rounds = count > 1 ? atol(arguments[1]) : 40;
    pin_thread(0, 1);
    for (int task = 0; task < TASKS; task++) {
        CONTEND_TASK_CREATE(task + 1, names[task]);
        make_ready(task);
    }
    pthread_t workers[WORKERS];
    for (int index = 0; index < WORKERS; index++) pthread_create(&workers[index], 0, work, index ? "right" : "left");
    for (int index = 0; index < WORKERS; index++) pthread_join(workers[index], 0);
    for (int task = 0; task < TASKS; task++) printf("%ld\n", charged[task]);
}
