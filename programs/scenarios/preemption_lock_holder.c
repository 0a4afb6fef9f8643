// A spin lock that is rarely held becomes costly when its holder loses the CPU to threads that then spin for it. The
// fix runs the same work on as many threads as CPUs.
//
// cause: preemption
// function: commit_result
// resource: results_lock | CPU
// culprit: commit_result | compute_results | solver
#include "arguments.h"
#include "pin_thread.h"
#include "run_threads.h"
#include "spin_work.h"

static _Alignas(128) pthread_spinlock_t results_lock;
static _Alignas(128) int threads;

NAMED static void commit_result(uint64_t result) {
    pthread_spin_lock(&results_lock);
    spin_work(result, 1500);
    pthread_spin_unlock(&results_lock);
}

NAMED static void *compute_results(void *index) {
    pthread_setname_np(pthread_self(), "solver");
    for (int task = 0; task < 32000 / threads; task++) commit_result(spin_work((long)index, 20000));
    return NULL;
}

int main(int argc, char **argv) {
    threads = is_slow(argc, argv) ? 32 : 2;
    pin_thread(0, 2);
    pthread_spin_init(&results_lock, PTHREAD_PROCESS_PRIVATE);
    run_threads(threads, compute_results);
}
