// Loops that the compiler turns into this processor's widest masked moves and gathers.
//
// build: -O3 -march=native -mprefer-vector-width=512 -ffast-math
// build.fixed_address: -no-pie
#include <stdio.h>

enum { COUNT = 4099 };

static int order[COUNT];
static float singles[COUNT];
static double doubles[COUNT];
static char bytes[COUNT];

__attribute__((noipa)) static double mix(int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) order[i] = i * 31 % count, singles[i] = i * .5f;
    for (int i = 0; i < count; i++)
        if (order[i] & 4) doubles[i] += singles[order[i]];
    for (int i = 0; i < count; i++)
        if (order[i] & 2) bytes[i] = i;
    for (int i = 0; i < count; i++) sum += doubles[order[i]] + bytes[i];
    return sum;
}

int main(void) {
    for (int count = COUNT - 20; count < COUNT; count++) printf("%.1f\n", mix(count));
}
