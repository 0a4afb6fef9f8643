// The program locks all its memory, which makes every mapping resident, and stays of a modest size.
//
// needs: test "$(ulimit -l)" = unlimited || test "$(id -u)" = 0
#include "announce.h"
#include "run_hot.h"
#include <sys/mman.h>

int main(void) {
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    run_hot(hot_leaf);
    long pages, resident;
    CHECK(fscanf(fopen("/proc/self/statm", "r"), "%ld %ld", &pages, &resident) == 2);
    CHECK(resident * getpagesize() < 256 << 20);
    announce("under 256 MiB are resident");
}
