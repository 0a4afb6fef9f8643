// Lookups walk a list inside a heap-allocated cache, under its mutex. The fix is a cache each.
//
// cause: lock
// function: cache_lookup
// resource: cache_create
// culprit: cache_lookup
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

enum { ENTRIES = 2000 };
struct entry {
    struct entry *next;
    long key;
};
struct cache {
    struct entry *head;
    pthread_mutex_t mutex;
    struct entry entries[ENTRIES];
};
static struct cache *caches[2];

NAMED static struct cache *cache_create(void) {
    struct cache *cache = calloc(1, sizeof *cache);
    pthread_mutex_init(&cache->mutex, NULL);
    for (long key = 0; key < ENTRIES; key++) {
        struct entry *entry = &cache->entries[key * 7 % ENTRIES];
        *entry = (struct entry){cache->head, key};
        cache->head = entry;
    }
    return cache;
}

NAMED static bool cache_lookup(struct cache *cache, long key) {
    pthread_mutex_lock(&cache->mutex);
    struct entry *entry = cache->head;
    while (entry && entry->key != key) entry = entry->next;
    pthread_mutex_unlock(&cache->mutex);
    return entry;
}

static void *worker(void *index) {
    uint64_t state = 1;
    for (int request = 0; request < 250000; request++) {
        state = spin_work(state, 200);
        CHECK(cache_lookup(caches[(long)index], (state >> 33) % ENTRIES));
    }
    return NULL;
}

int main(int argc, char **argv) {
    caches[0] = cache_create();
    caches[1] = is_slow(argc, argv) ? caches[0] : cache_create();
    run_threads(2, worker);
}
