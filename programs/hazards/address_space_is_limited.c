// The program limits its address space after it has started, and can still use half of the limit.
#include "announce.h"
#include "run_hot.h"
#include <sys/mman.h>
#include <sys/resource.h>

enum { LIMIT = 512 << 20 };

int main(void) {
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){LIMIT, LIMIT}) == 0);
    run_hot(hot_leaf);
    CHECK(mmap(NULL, LIMIT / 2, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    announce("half of the limit was free");
}
