// Per-thread atomic tallies sit side by side on the stack of main. The fix spaces them out.
//
// cause: false-sharing
// function: count_hits
// resource: stack | tallies
// culprit: count_hits
#include "arguments.h"
#include "spin_work.h"
#include <atomic>
#include <thread>

NAMED static uint64_t count_hits(std::atomic<long> &tally, uint64_t dart) {
    for (int i = 0; i < 1000; i++) {
        dart = spin_work(dart, 4);
        uint64_t x = dart >> 48, y = dart >> 32 & 0xffff;
        tally.fetch_add(x * x + y * y < 1ul << 32, std::memory_order_relaxed);
    }
    return dart;
}

int main(int argc, char **argv) {
    alignas(128) std::atomic<long> tallies[32] = {};
    auto throw_darts = [&](int slot) {
        uint64_t dart = slot;
        for (int round = 0; round < 65000; round++) dart = count_hits(tallies[slot], dart);
    };
    std::thread first(throw_darts, 0), second(throw_darts, is_slow(argc, argv) ? 1 : 16);
    first.join();
    second.join();
}
