// Makes system calls and page faults in phases of uneven length, for SECONDS of its own CPU time. Prints what it made.
// With a second argument it starts that many threads instead, of which thread N faults N thousand times and ends.

#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, MOST_THREADS = 64 };

static void fault(long pages) {
    char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) memory[page * PAGE] = 1;
    munmap(memory, pages * PAGE);
}

static void *fault_and_end(void *number) {
    char name[16];
    snprintf(name, sizeof name, "faulter-%ld", (long)number % 100);
    pthread_setname_np(pthread_self(), name);
    for (int round = 0; round < 100; round++) {
        fault(10 * (long)number);
        sched_yield();
    }
    return NULL;
}

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char **words) {
    if (count > 2) {
        pthread_t threads[MOST_THREADS];
        long wanted = atol(words[2]) % MOST_THREADS;
        for (long number = 0; number < wanted; number++) pthread_create(&threads[number], NULL, fault_and_end, (void *)(number + 1));
        for (long number = 0; number < wanted; number++) pthread_join(threads[number], NULL);
    }
    long calls = 0, faults = 0;
    for (double seconds = atof(words[1]); cpu_seconds() < seconds;) {
        int calling = 1 + rand() % 40, faulting = 1 + rand() % 10;
        for (double end = cpu_seconds() + 0.02 + 0.001 * (rand() % 100); cpu_seconds() < end;) {
            for (int call = 0; call < calling; call++) syscall(SYS_getppid);
            fault(faulting);
            calls += calling;
            faults += faulting;
        }
    }
    printf("%ld getppid calls, %ld faults\n", calls, faults);
}
