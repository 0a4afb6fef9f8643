// CPU affinity in terms of the CPUs that the thread may use, whatever their numbers.
#pragma once
#include "check.h"
#include <sched.h>

// Confines the calling thread to `count` of its allowed CPUs, after skipping `skip` of them.
static inline void pin_thread(int skip, int count) {
    cpu_set_t allowed, chosen;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    CPU_ZERO(&chosen);
    for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&chosen) < count; cpu++)
        if (CPU_ISSET(cpu, &allowed) && skip-- <= 0) CPU_SET(cpu, &chosen);
    CHECK(sched_setaffinity(0, sizeof chosen, &chosen) == 0);
}
