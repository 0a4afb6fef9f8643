// Eight threads run short functions without pause, and move on to others, so that patches come and go beneath them.
#include "announce.h"
#include "run_hot.h"

#define ADDER(n) \
    NAMED static long add_##n(long sum) { \
        for (int i = 0; i < 40; i++) __asm__ volatile("add $" #n ", %0" : "+r"(sum)); \
        return sum; \
    }
ADDER(1) ADDER(2) ADDER(3) ADDER(4)

static void *caller(void *index) {
    long (*const adders[])(long) = {add_1, add_2, add_3, add_4};
    for (int phase = 0; phase < 4; phase++) {
        WHILE_HOT {
            long sum = 0;
            for (int i = 0; i < 50; i++) sum = adders[phase](sum);
            CHECK(sum == 2000 * (phase + 1));
            spin_work(1, 3000);
        }
    }
    return index;
}

int main(void) {
    run_threads(8, caller);
    announce("every sum was right");
}
