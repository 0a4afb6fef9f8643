// A static schedule gives one thread all the expensive rows. The fix deals the rows out in turn.
//
// cause: imbalance
// function: factorise
// resource: factorise | OpenMP
// culprit: eliminate_row
// build: -fopenmp
// env: OMP_WAIT_POLICY=active
// env.passive: OMP_WAIT_POLICY=passive
// needs.libomp: test -e "$(gcc -print-file-name=libomp.so.5)"
// build.libomp: -Wl,--as-needed -l:libomp.so.5
// needs.libomp_passive: test -e "$(gcc -print-file-name=libomp.so.5)"
// build.libomp_passive: -Wl,--as-needed -l:libomp.so.5
// env.libomp_passive: OMP_WAIT_POLICY=passive
#include "arguments.h"
#include "spin_work.h"

enum { ROWS = 400 };

NAMED static uint64_t eliminate_row(long row) { return spin_work(row, row * row); }

NAMED static void factorise(int chunk) {
    for (int pass = 0; pass < 50; pass++) {
#pragma omp parallel for num_threads(2) schedule(static, chunk)
        for (int row = 0; row < ROWS; row++) eliminate_row(row);
    }
}

int main(int argc, char **argv) { factorise(is_slow(argc, argv) ? ROWS / 2 : 1); }
