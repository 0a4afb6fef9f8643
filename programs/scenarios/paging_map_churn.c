// Both workers map, touch and unmap a scratch buffer for every request. The fix runs them as processes.
//
// cause: paging
// function: handle_request
// culprit: handle_request
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"
#include <sys/mman.h>

enum { PAGE = 4096, SCRATCH_BYTES = 4 * PAGE };

NAMED static void handle_request(void) {
    volatile char *scratch = mmap(NULL, SCRATCH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(scratch != MAP_FAILED);
    for (int offset = 0; offset < SCRATCH_BYTES; offset += PAGE) scratch[offset] = 1;
    CHECK(munmap((void *)scratch, SCRATCH_BYTES) == 0);
}

static void *worker(void *index) {
    for (int request = 0; request < 22000; request++) handle_request();
    return index;
}

int main(int argc, char **argv) { (is_slow(argc, argv) ? run_pair : run_pair_of_processes)(worker, worker); }
