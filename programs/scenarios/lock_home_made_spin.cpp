// An inlined test-and-test-and-set lock, which no library call reveals, guards a journal. The fix is a journal each.
//
// cause: lock
// function: append_entry
// resource: journals
// culprit: append_entry
#include "arguments.h"
#include "spin_work.h"
#include <atomic>
#include <thread>

struct alignas(128) Journal {
    std::atomic<int> busy{0};
    alignas(64) uint64_t checksum = 0;
};
static Journal journals[2];

NAMED static void append_entry(Journal &journal, uint64_t entry) {
    while (journal.busy.exchange(1, std::memory_order_acquire))
        while (journal.busy.load(std::memory_order_relaxed)) __builtin_ia32_pause();
    journal.checksum = spin_work(journal.checksum ^ entry, 2000);
    journal.busy.store(0, std::memory_order_release);
}

static void write_entries(Journal *journal) {
    for (int i = 0; i < 170000; i++) append_entry(*journal, spin_work(i, 400));
}

int main(int argc, char **argv) {
    bool slow = is_slow(argc, argv);
    std::thread first(write_entries, &journals[0]), second(write_entries, &journals[slow ? 0 : 1]);
    first.join();
    second.join();
}
