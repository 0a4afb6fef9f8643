// One thread keeps write-protecting a page, or giving it back to the kernel, and each time the kernel interrupts the
// thread that only computes. The fix runs them as processes.
//
// cause: paging
// function: recycle_page | crunch
// culprit: recycle_page | crunch
// build.madvise: -DDISCARD
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"
#include <sys/mman.h>

enum { PAGE = 4096 };
#ifdef DISCARD
enum { RECYCLES = 125000 };
#else
enum { RECYCLES = 200000 };
#endif

NAMED static void recycle_page(char *page) {
    *(volatile char *)page = 1;
#ifdef DISCARD
    CHECK(madvise(page, PAGE, MADV_DONTNEED) == 0);
#else
    CHECK(mprotect(page, PAGE, PROT_READ) == 0 && mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0);
#endif
}

NAMED static uint64_t crunch(uint64_t state) { return spin_work(state, 50000); }

static void *recycler(void *index) {
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    for (int i = 0; i < RECYCLES; i++) recycle_page(page);
    return index;
}

static void *cruncher(void *index) {
    uint64_t state = 1;
    for (int i = 0; i < 7000; i++) state = crunch(state);
    return index;
}

int main(int argc, char **argv) { (is_slow(argc, argv) ? run_pair : run_pair_of_processes)(cruncher, recycler); }
