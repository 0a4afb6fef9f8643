// One thread only reads a setting, which shares a line with a count that the other writes. The fix moves the count.
//
// cause: false-sharing
// function: apply_gain | count_frames
// resource: mixer
// culprit: apply_gain | count_frames
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static struct mixer {
    _Alignas(128) volatile long gain;
    long frames;
} mixer[2] = {{.gain = 3}};
static bool slow;
enum { BLOCK = 1000, BLOCKS = 50000 };

NAMED static uint64_t apply_gain(const struct mixer *settings, uint64_t sample) {
    for (int i = 0; i < BLOCK; i++) sample = spin_work(sample + settings->gain, 8);
    return sample;
}

NAMED static void count_frames(struct mixer *counts) {
    for (int i = 0; i < BLOCK; i++) spin_work(__atomic_add_fetch(&counts->frames, 1, __ATOMIC_RELAXED), 12);
}

static void *reader(void *index) {
    uint64_t sample = (long)index;
    for (int i = 0; i < BLOCKS; i++) sample = apply_gain(&mixer[0], sample);
    return NULL;
}

static void *writer(void *index) {
    for (int i = 0; i < BLOCKS * 3 / 2; i++) count_frames(&mixer[slow ? 0 : 1]);
    return index;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    run_pair(reader, writer);
}
