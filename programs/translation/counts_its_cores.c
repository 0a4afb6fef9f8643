// Prints how many processors it has by each way of asking, and where a thread runs that is pinned to the last.
#include "run_threads.h"
#include <sched.h>
#include <sys/syscall.h>

static void *say_where(void *unused) {
    unsigned by_call;
    CHECK(syscall(SYS_getcpu, &by_call, NULL, NULL) == 0);
    printf("on %d %u\n", sched_getcpu(), by_call);
    return unused;
}

int main(void) {
    cpu_set_t set;
    CHECK(sched_getaffinity(0, sizeof set, &set) == 0);
    int count = CPU_COUNT(&set);
    printf("%d %ld %ld ", count, sysconf(_SC_NPROCESSORS_ONLN), sysconf(_SC_NPROCESSORS_CONF));
    CPU_ZERO(&set);
    CPU_SET(count - 1, &set);
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setaffinity_np(&attributes, sizeof set, &set) == 0);
    CHECK(pthread_create(&thread, &attributes, say_where, NULL) == 0 && pthread_join(thread, NULL) == 0);
}
