// A lookup that only reads takes the write side of a reader-writer lock. The fix takes the read side.
//
// cause: lock
// function: find_route
// resource: routes_lock
// culprit: match_prefix | find_route
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static _Alignas(128) pthread_rwlock_t routes_lock = PTHREAD_RWLOCK_INITIALIZER;
static _Alignas(128) bool slow;

NAMED static uint64_t match_prefix(uint64_t address) { return spin_work(address, 25000); }

NAMED static uint64_t find_route(uint64_t address) {
    CHECK((slow ? pthread_rwlock_wrlock(&routes_lock) : pthread_rwlock_rdlock(&routes_lock)) == 0);
    uint64_t route = match_prefix(address);
    pthread_rwlock_unlock(&routes_lock);
    return route;
}

static void *worker(void *index) {
    uint64_t address = (long)index;
    for (int packet = 0; packet < 14000; packet++) address = spin_work(find_route(address), 5000);
    return NULL;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    run_threads(2, worker);
}
