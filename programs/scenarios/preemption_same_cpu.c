// Both workers pin themselves to one CPU while another is idle. The fix is a CPU each.
//
// cause: preemption
// function: encode_chunk | encode_stream
// resource: CPU
// culprit: encode_chunk | encode_stream | encoder
#include "arguments.h"
#include "pin_thread.h"
#include "run_threads.h"
#include "spin_work.h"

static bool slow;

NAMED static uint64_t encode_chunk(uint64_t state) { return spin_work(state, 100000); }

static void *encode_stream(void *index) {
    pthread_setname_np(pthread_self(), "encoder");
    pin_thread(slow ? 0 : (long)index, 1);
    uint64_t state = 1;
    for (int chunk = 0; chunk < 4300; chunk++) state = encode_chunk(state);
    return NULL;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    run_threads(2, encode_stream);
}
