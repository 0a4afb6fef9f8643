// One thread faults in the start of an arena while the other maps and unmaps its end, which locks the whole mapping.
// The fix runs them as processes.
//
// cause: paging
// function: fill_arena | remap_segment
// culprit: remap_segment | fill_arena
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"
#include <sys/mman.h>

enum { PAGE = 4096, FILLED_BYTES = 4 << 20, SEGMENT_BYTES = 64 * PAGE };
enum { ACCESS = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };
static char *arena;

NAMED static void fill_arena(void) {
    for (int offset = 0; offset < FILLED_BYTES; offset += PAGE) ((volatile char *)arena)[offset] = 1;
    CHECK(madvise(arena, FILLED_BYTES, MADV_DONTNEED) == 0);
}

NAMED static void remap_segment(void) {
    CHECK(mmap(arena + FILLED_BYTES, SEGMENT_BYTES, ACCESS, ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0) != MAP_FAILED);
}

static void *filler(void *index) {
    for (int pass = 0; pass < 240; pass++) fill_arena();
    return index;
}

static void *mapper(void *index) {
    for (int pass = 0; pass < 4500; pass++) remap_segment();
    return index;
}

int main(int argc, char **argv) {
    arena = mmap(NULL, FILLED_BYTES + SEGMENT_BYTES, ACCESS, ANONYMOUS, -1, 0);
    CHECK(arena != MAP_FAILED);
    (is_slow(argc, argv) ? run_pair : run_pair_of_processes)(filler, mapper);
}
