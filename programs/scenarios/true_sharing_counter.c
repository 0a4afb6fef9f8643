// Both threads increment one atomic counter. The fix is a counter each, summed at the end.
//
// cause: true-sharing
// function: scan_block
// resource: matches
// culprit: scan_block
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"
#include <stdatomic.h>

static struct {
    _Alignas(128) atomic_long count;
} matches[2];
static bool slow;

NAMED static uint64_t scan_block(atomic_long *count, uint64_t word) {
    for (int i = 0; i < 500; i++) {
        word = spin_work(word, 4);
        atomic_fetch_add(count, word >> 63);
    }
    return word;
}

static void *worker(void *index) {
    uint64_t word = 1;
    for (int block = 0; block < 140000; block++) word = scan_block(&matches[slow ? 0 : (long)index].count, word);
    return NULL;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    run_threads(2, worker);
    printf("%ld matches\n", matches[0].count + matches[1].count);
}
