// Two functions that take three parts and one part of the time, and a third that faults in a known number of pages.
// Usage: shares MILLISECONDS PAGES
//
// build: -fno-omit-frame-pointer

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void churn(int rounds) {
    unsigned long value = sink;
    for (int round = 0; round < rounds; round++) value = value * value + round;
    sink = value;
}

__attribute__((noinline)) void heavy(void) { churn(300000); }

__attribute__((noinline)) void light(void) { churn(100000); }

__attribute__((noinline)) void touch(long pages) {
    volatile char *memory = mmap(0, pages * 4096 + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * 4096, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) memory[page * 4096] = 1;
}

int main(int count, char **words) {
    if (count != 3) return 2;
    while (clock() < atol(words[1]) * (CLOCKS_PER_SEC / 1000)) {
        heavy();
        light();
    }
    touch(atol(words[2]));
    return 0;
}
