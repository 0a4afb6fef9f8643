// Threads queue on a condition variable for a pool's only connection. The fix is a connection each.
//
// cause: lock
// function: borrow_connection
// resource: pool
// culprit: run_query | return_connection
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    long tickets, admitted;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, 0};

NAMED static void borrow_connection(void) {
    pthread_mutex_lock(&pool.mutex);
    long ticket = pool.tickets++;
    while (ticket >= pool.admitted) pthread_cond_wait(&pool.returned, &pool.mutex);
    pthread_mutex_unlock(&pool.mutex);
}

NAMED static void return_connection(void) {
    pthread_mutex_lock(&pool.mutex);
    pool.admitted++;
    pthread_mutex_unlock(&pool.mutex);
    CHECK(pthread_cond_broadcast(&pool.returned) == 0);
}

NAMED static uint64_t run_query(uint64_t query) { return spin_work(query, 200000); }

static void *worker(void *index) {
    uint64_t query = (long)index;
    for (int i = 0; i < 1700; i++) {
        borrow_connection();
        query = run_query(query);
        return_connection();
        query = spin_work(query, 30000);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pool.admitted = is_slow(argc, argv) ? 1 : 2;
    run_threads(2, worker);
}
