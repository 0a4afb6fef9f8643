// Two different functions each count into their own field of a global, with plain stores. The fix uses two globals.
//
// cause: false-sharing
// function: count_received | count_sent
// resource: traffic
// culprit: count_received | count_sent
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static struct traffic {
    _Alignas(128) volatile long received[4];
    volatile long sent[4];
} traffic[2];
static bool slow;
enum { BURST = 2000, BURSTS = 95000 };

NAMED static uint64_t count_received(struct traffic *totals, uint64_t packet) {
    for (int i = 0; i < BURST; i++) {
        packet = spin_work(packet, 2);
        totals->received[packet >> 62] += packet & 1023;
    }
    return packet;
}

NAMED static uint64_t count_sent(struct traffic *totals, uint64_t packet) {
    for (int i = 0; i < BURST; i++) {
        packet = spin_work(packet, 2);
        totals->sent[packet >> 62] += packet & 511;
    }
    return packet;
}

static void *receiver(void *index) {
    uint64_t packet = (long)index;
    for (int i = 0; i < BURSTS; i++) packet = count_received(&traffic[0], packet);
    return NULL;
}

static void *sender(void *index) {
    uint64_t packet = (long)index;
    for (int i = 0; i < BURSTS; i++) packet = count_sent(&traffic[slow ? 0 : 1], packet);
    return NULL;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    run_pair(receiver, sender);
}
