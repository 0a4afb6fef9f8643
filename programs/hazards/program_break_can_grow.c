// The break, which lies just above the code, can still grow by more than a gigabyte.
//
// build.fixed_address: -no-pie
#include "announce.h"
#include "run_hot.h"

enum { STEP = 64 << 20 };

int main(void) {
    run_hot(hot_leaf);
    for (int i = 0; i < 20; i++) {
        char *block = sbrk(STEP);
        CHECK(block != (void *)-1);
        block[0] = block[STEP - 1] = 1;
    }
    announce("the break grew");
}
