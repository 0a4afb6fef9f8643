// An OpenMP loop evaluates each candidate inside a critical section. The fix evaluates it outside.
//
// cause: lock
// function: consider
// resource: best_candidate | critical
// culprit: evaluate | consider
// build: -fopenmp
// needs.libomp: test -e "$(gcc -print-file-name=libomp.so.5)"
// build.libomp: -Wl,--as-needed -l:libomp.so.5
#include "arguments.h"
#include "spin_work.h"

static uint64_t best;

NAMED static uint64_t evaluate(uint64_t candidate) { return spin_work(candidate, 20000); }

NAMED static void consider(uint64_t candidate, bool slow) {
    uint64_t merit = slow ? 0 : evaluate(candidate);
#pragma omp critical(best_candidate)
    {
        if (slow) merit = evaluate(candidate);
        if (merit > best) best = merit;
    }
}

int main(int argc, char **argv) {
    bool slow = is_slow(argc, argv);
#pragma omp parallel for num_threads(2) schedule(dynamic, 16)
    for (int i = 0; i < 36000; i++) consider(spin_work(i, 3000), slow);
}
