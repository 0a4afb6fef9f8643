// Each thread calls one function once, which sums into its element of a heap array in a single loop. Unoptimised code
// stores every partial sum. The fix spaces the elements out.
//
// cause: false-sharing
// function: fit_line
// resource: allocate_sums
// culprit: fit_line
// build: -O0
#include "arguments.h"
#include "run_threads.h"

struct sums {
    long x, y, xx, xy;
};
static struct sums *sums;
static long stride;

static struct sums *allocate_sums(void) {
    struct sums *array = aligned_alloc(128, 16 * sizeof *array);
    memset(array, 0, 16 * sizeof *array);
    return array;
}

static void *fit_line(void *index) {
    struct sums *mine = &sums[(long)index * stride];
    for (long point = 0; point < 170000000; point++) {
        long x = point & 255, y = point * 3 & 255;
        mine->x += x;
        mine->y += y;
        mine->xx += x * x;
        mine->xy += x * y;
    }
    return NULL;
}

int main(int argc, char **argv) {
    stride = is_slow(argc, argv) ? 1 : 8;
    sums = allocate_sums();
    run_threads(2, fit_line);
}
