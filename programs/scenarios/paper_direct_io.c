// Threads compute for DELAY steps, then read their own file past the page cache. The fixed variant runs one of them,
// which gives the undisturbed time.
//
// cause: disk
// function: read_extent
// resource: extents
// culprit: read_extent
// sweep: 0 50000 100000 200000 400000 800000 3200000
// build.varying: -DVARYING
// sweep.varying:
#include "arguments.h"
#include "data_file.h"
#include "run_threads.h"
#include "spin_work.h"

enum { PAGE = 4096, EXTENT_PAGES = 512, FILE_BYTES = 4 * EXTENT_PAGES * PAGE };
static const char *const names[] = {"extents-0.dat", "extents-1.dat"};
static int files[2];
static long delay;

NAMED static void read_extent(int file, char *buffer, long bytes) {
    CHECK(pread(file, buffer, bytes, 0) == bytes);
}

static void *worker(void *index) {
    char *buffer = aligned_buffer(FILE_BYTES);
    uint64_t state = 1;
    for (long round = 320000000 / (delay + 200000); round > 0; round--) {
        state = spin_work(state, delay);
        long pages = EXTENT_PAGES;
#ifdef VARYING
        pages = input_size(&state, pages);
#endif
        read_extent(files[(long)index], buffer, pages * PAGE);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int threads = is_slow(argc, argv) ? 2 : 1;
    delay = delay_or(0, argc, argv);
    for (int i = 0; i < 2; i++) files[i] = create_data_file(names[i], FILE_BYTES, O_DIRECT);
    run_threads(threads, worker);
    for (int i = 0; i < 2; i++) unlink(names[i]);
}
