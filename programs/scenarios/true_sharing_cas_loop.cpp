// Threads add to one floating-point total with a compare-and-swap loop. The fix is a total each.
//
// cause: true-sharing
// function: add_energy
// resource: energies
// culprit: add_energy
#include "arguments.h"
#include "spin_work.h"
#include <atomic>
#include <thread>

struct alignas(128) Energy {
    std::atomic<double> total{0};
};
static Energy energies[2];

NAMED static uint64_t add_energy(std::atomic<double> &total, uint64_t particle) {
    for (int i = 0; i < 500; i++) {
        particle = spin_work(particle, 6);
        double seen = total.load(std::memory_order_relaxed);
        while (!total.compare_exchange_weak(seen, seen + (particle >> 60))) {}
    }
    return particle;
}

static void integrate(Energy *energy) {
    uint64_t particle = 1;
    for (int cell = 0; cell < 90000; cell++) particle = add_energy(energy->total, particle);
}

int main(int argc, char **argv) {
    bool slow = is_slow(argc, argv);
    std::thread first(integrate, &energies[0]), second(integrate, &energies[slow ? 0 : 1]);
    first.join();
    second.join();
}
