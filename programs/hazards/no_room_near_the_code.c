// The program reserves every free address within a jump's reach of its code, and finds it untouched afterwards.
#include "announce.h"
#include "run_hot.h"
#include <sys/mman.h>

static char *reserved[1024];
static int reservations;

static void reserve(char *start, size_t size) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    if (mmap(start, size, PROT_READ, flags, -1, 0) == start) {
        CHECK(reservations < 1024);
        reserved[reservations++] = start;
    } else if (size > 4096) {
        reserve(start, size / 2);
        reserve(start + size / 2, size / 2);
    }
}

int main(void) {
    reserve((char *)((uintptr_t)main & -4096) - (2l << 30), 4l << 30);
    run_hot(hot_leaf);
    CHECK(reservations > 0);
    for (int i = 0; i < reservations; i++) CHECK(*(long *)reserved[i] == 0);
    announce("the reservation is intact");
}
