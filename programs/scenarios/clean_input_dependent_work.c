// Calls of one function differ a thousandfold in length, by their input alone. Both threads get the same total.
//
// cause: none
#include "run_threads.h"
#include "spin_work.h"

NAMED static uint64_t parse_document(uint64_t state, long length) { return spin_work(state, length); }

static void *worker(void *index) {
    uint64_t state = (long)index;
    for (long left = 700000000, length; left > 0; left -= length) {
        length = input_size(&state, 5000);
        state = parse_document(state, length);
    }
    return NULL;
}

int main(void) { run_threads(2, worker); }
