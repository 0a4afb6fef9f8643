// A registry digests each record while it holds its mutex. The fix digests first and locks once per batch.
//
// cause: lock
// function: register_batch
// resource: registry
// culprit: digest_record | register_batch
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static struct {
    long records;
    pthread_mutex_t guard;
    uint64_t digest;
} registry = {.guard = PTHREAD_MUTEX_INITIALIZER};
static _Alignas(128) bool slow;
enum { BATCH = 16 };

NAMED static uint64_t digest_record(uint64_t record) { return spin_work(record, 2500); }

NAMED static void register_batch(uint64_t first) {
    uint64_t digest = 0;
    if (slow) pthread_mutex_lock(&registry.guard);
    for (int i = 0; i < BATCH; i++) digest ^= digest_record(first + i);
    if (!slow) pthread_mutex_lock(&registry.guard);
    registry.digest ^= digest;
    registry.records += BATCH;
    pthread_mutex_unlock(&registry.guard);
}

static void *worker(void *index) {
    for (int batch = 0; batch < 9000; batch++) register_batch(spin_work((long)index + batch, 8000));
    return NULL;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    run_threads(2, worker);
    printf("%ld records\n", registry.records);
}
