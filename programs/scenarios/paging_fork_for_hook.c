// A watchdog runs a health check with fork and exec. Each fork write-protects the whole heap, so the thread that
// updates a large table faults on every page again. The fix uses posix_spawn, which copies no page tables.
//
// cause: paging
// function: update_flow
// culprit: run_health_check | watchdog
#define _GNU_SOURCE
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"
#include "wait_for_child.h"
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum { FLOWS = 1 << 19, PACKETS = 4000000 };
struct flow { uint64_t key, packets, bytes, last_seen; };
struct packet { uint64_t words[8]; };
static bool slow;
static atomic_bool finished;

NAMED static struct flow *create_flow_table(void) {
    size_t size = FLOWS * sizeof(struct flow);
    struct flow *table = aligned_alloc(4096, size);
    CHECK(table);
    // Huge pages would hide the faults on some systems and not on others.
    madvise(table, size, MADV_NOHUGEPAGE);
    return memset(table, 0, size);
}

NAMED static void read_packet(struct packet *packet, uint64_t *state) {
    for (int i = 0; i < 8; i++) packet->words[i] = *state = spin_work(*state, 1);
}

NAMED static uint64_t flow_key(const struct packet *packet) {
    const uint8_t *bytes = (const uint8_t *)packet;
    uint64_t hash = 14695981039346656037u;
    for (size_t i = 0; i < 40; i++) hash = (hash ^ bytes[i]) * 1099511628211u;
    return hash;
}

NAMED static void update_flow(struct flow *table, uint64_t key, long length, long now) {
    struct flow *flow = &table[(key >> 20) % FLOWS];
    *flow = (struct flow){key, flow->packets + 1, flow->bytes + length, now};
}

NAMED static void meter_traffic(struct flow *table) {
    struct packet packet;
    uint64_t state = 1;
    for (long now = 0; now < PACKETS; now++) {
        read_packet(&packet, &state);
        update_flow(table, flow_key(&packet), 64 + (packet.words[7] >> 54), now);
    }
}

NAMED static void run_health_check(void) {
    char *command[] = {"/bin/true", NULL};
    pid_t child;
    if (!slow) {
        CHECK(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
    } else if ((child = fork()) == 0) {
        execv(command[0], command);
        _exit(127);
    }
    CHECK(exit_code_of(child) == 0);
}

static void *watchdog(void *unused) {
    pthread_setname_np(pthread_self(), "watchdog");
    while (!finished) {
        run_health_check();
        usleep(8000);
    }
    return unused;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    struct flow *table = create_flow_table();
    pthread_t checker = start_thread(watchdog, 0);
    meter_traffic(table);
    finished = true;
    pthread_join(checker, NULL);
    printf("%lu bytes in the first flow\n", table[0].bytes);
}
