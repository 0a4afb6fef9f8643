// The hot function changes from phase to phase, and the same function gets dearer when it comes back.
//
// cause: none
#include "spin_work.h"
#include <algorithm>
#include <thread>
#include <vector>

NAMED static void generate(std::vector<uint64_t> &keys, long effort) {
    uint64_t state = keys[0];
    for (uint64_t &key : keys) key = state = spin_work(state, effort);
}

NAMED static void sort_copy(std::vector<uint64_t> keys) { std::sort(keys.begin(), keys.end()); }

static void run_phases() {
    std::vector<uint64_t> keys(1000);
    for (long effort : {2, 20, 100}) {
        for (long i = 0; i < 120000 / effort; i++) generate(keys, effort);
        for (int i = 0; i < 12000; i++) sort_copy(keys);
    }
}

int main() {
    std::thread first(run_phases), second(run_phases);
    first.join();
    second.join();
}
