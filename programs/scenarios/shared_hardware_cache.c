// One thread streams through so much memory that it pushes the other's table out of the shared cache. They have no
// line in common. The fix streams the same number of bytes through a small buffer.
//
// cause: shared-hardware
// function: follow_links
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"
#include <sys/mman.h>
#include <time.h>

enum { LINE = 64, TABLE_LINES = 1 << 17, BLOCK_BYTES = 256 << 10, STREAM_BLOCKS = 512 };
static struct link {
    _Alignas(LINE) uint32_t next;
} *table;
static char *stream;
static int blocks_in_use;
static long rounds;
static _Alignas(2 * LINE) volatile bool is_done;

static void *allocate_huge(size_t size) {
    void *memory = aligned_alloc(2 << 20, size);
    madvise(memory, size, MADV_HUGEPAGE);
    return memset(memory, 1, size);
}

NAMED static uint32_t follow_links(uint32_t at) {
    for (int hop = 0; hop < 1000; hop++) at = table[at].next;
    return at;
}

NAMED static void stamp_block(volatile char *block) {
    for (int offset = 0; offset < BLOCK_BYTES; offset += LINE) block[offset]++;
}

static void *walker(void *index) {
    uint32_t at = 0;
    for (long i = 0; i < rounds; i++) at = follow_links(at);
    is_done = true;
    return index;
}

static void *streamer(void *index) {
    for (long i = 0; !is_done; i++) stamp_block(stream + i % blocks_in_use * BLOCK_BYTES);
    return index;
}

int main(int argc, char **argv) {
    blocks_in_use = is_slow(argc, argv) ? STREAM_BLOCKS : 1;
    table = allocate_huge(TABLE_LINES * sizeof *table);
    stream = allocate_huge((size_t)STREAM_BLOCKS * BLOCK_BYTES);
    // A full-period generator visits every line, in an order that no prefetcher follows.
    for (uint32_t line = 0; line < TABLE_LINES; line++) table[line].next = (line * 1664525 + 1013904223) % TABLE_LINES;
    // Other guests may leave little of the cache, so the walk is as long as takes about a second alone.
    uint32_t at = 0;
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end; rounds += 10) at = follow_links(at);
    run_pair(walker, streamer);
}
