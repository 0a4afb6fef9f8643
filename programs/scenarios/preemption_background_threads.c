// The thread that decides the run's length shares two CPUs with a crowd of indexers. The fix gives the same indexing
// to one thread.
//
// cause: preemption
// function: solve_step | solve
// resource: CPU
// culprit: index_documents | indexer
#include "arguments.h"
#include "pin_thread.h"
#include "run_threads.h"
#include "spin_work.h"

enum { STEPS = 6000, CROWD = 12 };

NAMED static uint64_t solve_step(uint64_t state) { return spin_work(state, 100000); }

NAMED static void *index_documents(void *count) {
    pthread_setname_np(pthread_self(), "indexer");
    for (long document = 0; document < (long)count; document++) spin_work(document, 97000);
    return NULL;
}

NAMED static void solve(void) {
    uint64_t state = 1;
    for (int step = 0; step < STEPS; step++) state = solve_step(state);
}

int main(int argc, char **argv) {
    int count = is_slow(argc, argv) ? CROWD : 1;
    pthread_t indexers[CROWD];
    pin_thread(0, 2);
    for (int i = 0; i < count; i++) indexers[i] = start_thread(index_documents, STEPS / count);
    solve();
    for (int i = 0; i < count; i++) pthread_join(indexers[i], NULL);
}
