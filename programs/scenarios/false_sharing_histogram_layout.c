// Each worker equalises its own frames with its own histogram, but the table is laid out by level and then by worker,
// so every line holds counts of both. The fix lays it out by worker.
//
// cause: false-sharing
// function: count_levels
// resource: create_histograms
// culprit: count_levels
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

enum { WORKERS = 2, LEVELS = 256, WIDTH = 320, PIXELS = WIDTH * 240, FRAMES = 3600 };
struct histograms {
    uint32_t *counts;
    size_t level_stride, worker_stride;
};
static struct histograms histograms;

NAMED static struct histograms create_histograms(bool by_level) {
    uint32_t *counts = aligned_alloc(4096, WORKERS * 4096);
    CHECK(counts);
    // A page each, because prefetchers reach past the end of a line.
    return (struct histograms){counts, by_level ? WORKERS : 1, by_level ? 1 : 4096 / sizeof *counts};
}

NAMED static void capture_frame(uint8_t *frame, uint64_t seed) {
    for (int i = 0; i < PIXELS; i += 8) {
        seed = spin_work(seed, 1);
        uint64_t samples = (seed ^ seed >> 29) & 0x7f7f7f7f7f7f7f7f;
        memcpy(frame + i, &samples, 8);
    }
}

NAMED static void count_levels(const uint8_t *frame, uint32_t *counts, size_t stride) {
    for (int level = 0; level < LEVELS; level++) counts[level * stride] = 0;
    for (int i = 0; i < PIXELS; i++) counts[frame[i] * stride]++;
}

NAMED static void equalise(uint8_t *frame, long worker) {
    uint32_t *counts = histograms.counts + worker * histograms.worker_stride, below = 0;
    uint8_t curve[LEVELS];
    count_levels(frame, counts, histograms.level_stride);
    for (int level = 0; level < LEVELS; level++) {
        below += counts[level * histograms.level_stride];
        curve[level] = below * (LEVELS - 1) / PIXELS;
    }
    for (int i = 0; i < PIXELS; i++) frame[i] = curve[frame[i]];
}

NAMED static long measure_sharpness(const uint8_t *frame) {
    long edges = 0;
    for (int i = WIDTH; i < PIXELS; i++) edges += abs(frame[i] - frame[i - WIDTH]);
    return edges / PIXELS;
}

static void *process_camera(void *index) {
    uint8_t frame[PIXELS];
    long sharpness = 0;
    for (int number = 0; number < FRAMES; number++) {
        capture_frame(frame, number * WORKERS + (long)index);
        equalise(frame, (long)index);
        sharpness += measure_sharpness(frame);
    }
    printf("mean sharpness %ld\n", sharpness / FRAMES);
    return NULL;
}

int main(int argc, char **argv) {
    histograms = create_histograms(is_slow(argc, argv));
    run_threads(WORKERS, process_camera);
}
