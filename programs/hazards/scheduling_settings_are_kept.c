// Hot threads keep the affinity, policy, priority, timer slack and signal mask that they chose.
//
// needs.real_time: chrt --fifo 1 true
// build.real_time: -DPOLICY=SCHED_FIFO
#include "announce.h"
#include "pin_thread.h"
#include "run_hot.h"
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#ifndef POLICY
#define POLICY SCHED_BATCH
#endif

static void *keep_settings(void *index) {
    if (index) {
        pin_thread(0, 1);
        CHECK(sched_setscheduler(0, POLICY, &(struct sched_param){sched_get_priority_min(POLICY)}) == 0);
    }
    cpu_set_t chosen, now;
    sigset_t blocked = {0}, mask = {0};
    sched_getaffinity(0, sizeof chosen, &chosen);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    int policy = sched_getscheduler(0), nice = getpriority(PRIO_PROCESS, 0), slack = prctl(PR_GET_TIMERSLACK);
    WHILE_HOT {
        for (int i = 0; i < 20; i++) hot_leaf();
        CHECK(sched_getaffinity(0, sizeof now, &now) == 0 && CPU_EQUAL(&now, &chosen));
        CHECK(sched_getscheduler(0) == policy && getpriority(PRIO_PROCESS, 0) == nice);
        CHECK(prctl(PR_GET_TIMERSLACK) == slack);
        CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && !__builtin_memcmp(&mask, &blocked, 8));
    }
    return NULL;
}

int main(void) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    printf("%d CPUs, policy %d, nice %d\n", CPU_COUNT(&allowed), sched_getscheduler(0), getpriority(PRIO_PROCESS, 0));
    run_threads(2, keep_settings);
    announce("every setting was kept");
}
