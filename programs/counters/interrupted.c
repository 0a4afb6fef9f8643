// Watches the clock for two seconds, and prints the share of that time which it lost to short interruptions.

#include <stdio.h>
#include <time.h>

// A longer gap is another program's turn on the CPU.
static const double SHORTEST = 500e-9, LONGEST = 400e-6, SECONDS = 2;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(void) {
    double start = seconds(), lost = 0;
    for (double last = start, now; (now = seconds()) < start + SECONDS; last = now)
        if (now - last > SHORTEST && now - last < LONGEST) lost += now - last;
    printf("%f\n", lost / SECONDS);
}
