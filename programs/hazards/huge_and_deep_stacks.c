// A hot leaf runs under a frame larger than any stack sample, and under thousands of small ones.
#include "announce.h"
#include "run_hot.h"

NAMED static void under_huge_frame(void) {
    volatile char frame[128 << 10];
    frame[0] = frame[sizeof frame - 1] = 7;
    for (int i = 0; i < 100; i++) hot_leaf();
    CHECK(frame[0] == 7 && frame[sizeof frame - 1] == 7);
}

NAMED static long recurse(long depth) {
    spin_work(1, 100);
    if (depth == 0) return under_huge_frame(), 0;
    volatile long below = recurse(depth - 1);
    return below + 1;
}

static void descend(void) { CHECK(recurse(20000) == 20000); }

int main(void) {
    run_hot(descend);
    announce("every frame came back");
}
