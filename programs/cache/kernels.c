// Loops whose misses can be worked out on paper, for a first level of 32 KiB with 8 ways.
//
// build: -fno-tree-vectorize
#include <stdlib.h>
#include <string.h>

enum { LINE = 64, PASSES = 100 };

struct particle {
    long position;
    char rest[LINE - sizeof(long)];
};

_Alignas(4096) volatile char fresh[1 << 20], twice_the_cache[64 << 10], columns[16][4096];

// 16,384 cold misses.
__attribute__((noinline)) void touch_once(void) {
    for (size_t at = 0; at < sizeof fresh; at += 8) fresh[at] = 1;
}

// 1,024 cold misses, and as many capacity misses in each further pass.
__attribute__((noinline)) void sweep(void) {
    for (int pass = 0; pass < PASSES; pass++)
        for (size_t at = 0; at < sizeof twice_the_cache; at += LINE) twice_the_cache[at];
}

// 16 lines in one set: 16 cold misses, and as many conflict misses in each further pass.
__attribute__((noinline)) void walk_column(void) {
    for (int pass = 0; pass < PASSES; pass++)
        for (int row = 0; row < 16; row++) columns[row][0];
}

__attribute__((noinline)) struct particle *make_particles(size_t count) {
    struct particle *particles = aligned_alloc(LINE, count * sizeof *particles);
    memset(particles, 0, count * sizeof *particles);
    return particles;
}

// Uses an eighth of each line.
__attribute__((noinline)) void move(struct particle *particles, size_t count) {
    for (int pass = 0; pass < PASSES; pass++)
        for (size_t index = 0; index < count; index++) ((volatile struct particle *)particles)[index].position++;
}

int main(void) {
    touch_once();
    sweep();
    walk_column();
    move(make_particles(4096), 4096);
}
