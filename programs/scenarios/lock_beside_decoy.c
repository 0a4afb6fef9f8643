// One lock is taken twenty times as often as the other but costs nothing; the rare one is held for long. The fix
// shortens only the rare one.
//
// cause: lock
// function: release_block
// resource: free_list_lock
// culprit: coalesce | release_block
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static _Alignas(128) pthread_mutex_t job_id_lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(128) pthread_mutex_t free_list_lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(128) long last_job_id;
static _Alignas(128) bool slow;

NAMED static long next_job_id(void) {
    pthread_mutex_lock(&job_id_lock);
    long id = ++last_job_id;
    pthread_mutex_unlock(&job_id_lock);
    return id;
}

NAMED static uint64_t coalesce(uint64_t block) { return spin_work(block, 500000); }

NAMED static void release_block(uint64_t block) {
    if (!slow) coalesce(block);
    pthread_mutex_lock(&free_list_lock);
    if (slow) coalesce(block);
    pthread_mutex_unlock(&free_list_lock);
}

static void *worker(void *index) {
    uint64_t block = (long)index;
    for (int i = 0; i < 750; i++) {
        for (int job = 0; job < 20; job++) block ^= spin_work(next_job_id(), 5000);
        release_block(block);
    }
    return NULL;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    run_threads(2, worker);
}
