// Each commit syncs a small log while another thread spills large runs to the same disk. The fix spills to memory.
//
// cause: disk
// function: commit_transaction
// resource: commit.log
// culprit: spill_runs
#include "arguments.h"
#include "data_file.h"
#include "run_threads.h"
#include "spin_work.h"
#include <sys/mman.h>

enum { RUN_BYTES = 16 << 20 };
static int log_file, spill_file;

NAMED static void commit_transaction(long id) {
    CHECK(pwrite(log_file, &id, sizeof id, 0) == sizeof id);
    CHECK(fdatasync(log_file) == 0);
}

static void *run_transactions(void *index) {
    for (long id = 0; id < 3500; id++) commit_transaction(id);
    return index;
}

NAMED static void *spill_runs(void *index) {
    char *run = aligned_buffer(RUN_BYTES);
    for (int i = 0; i < 120; i++) CHECK(pwrite(spill_file, run, RUN_BYTES, 0) == RUN_BYTES);
    return index;
}

int main(int argc, char **argv) {
    spill_file = is_slow(argc, argv) ? create_data_file("spill.dat", 4096, O_DIRECT) : memfd_create("spill", 0);
    log_file = create_data_file("commit.log", 4096, 0);
    run_pair(run_transactions, spill_runs);
    unlink("commit.log");
    unlink("spill.dat");
}
