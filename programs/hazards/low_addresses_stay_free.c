// A program at a fixed low address can still map most of the gigabyte that MAP_32BIT draws on.
//
// build: -no-pie
#include "announce.h"
#include "run_hot.h"
#include <sys/mman.h>

int main(void) {
    run_hot(hot_leaf);
    for (int i = 0; i < 14; i++)
        CHECK(mmap(NULL, 64 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0) != MAP_FAILED);
    announce("the low addresses were free");
}
