// Each thread joins its own partition through its own hash table, which is far larger than the caches. The page faults
// and cache misses are many, but a thread would have them alone too.
//
// cause: none
#include "run_threads.h"
#include "spin_work.h"
#include <stdlib.h>

enum { ORDERS = 1 << 21, BUCKETS = 1 << 20, BATCH = 1024, BATCHES = 7000, REGIONS = 16 };
struct order { uint64_t key; uint32_t next, region; char reference[16]; };
struct line_item { uint64_t order_key; long cents; };
struct table { uint32_t *heads; struct order *orders; };

static inline uint64_t order_key(uint64_t number) { return number * 2654435761u + 17; }

static inline uint32_t bucket_of(uint64_t key) {
    key *= 0x9e3779b97f4a7c15u;
    return ((key ^ key >> 32) * 0xd6e8feb86659fd93u >> 32) % BUCKETS;
}

NAMED static struct table build_table(void) {
    struct table table = {calloc(BUCKETS, sizeof(uint32_t)), malloc(ORDERS * sizeof(struct order))};
    CHECK(table.heads && table.orders);
    // Row 0 stays unused, so that 0 can end a chain.
    for (uint32_t row = 1; row < ORDERS; row++) {
        uint32_t *head = &table.heads[bucket_of(order_key(row))];
        table.orders[row] = (struct order){.key = order_key(row), .next = *head, .region = row % REGIONS};
        *head = row;
    }
    return table;
}

NAMED static void scan_line_items(struct line_item *batch, uint64_t *state) {
    for (int i = 0; i < BATCH; i++) {
        long cents = input_size(state, 3000);
        batch[i] = (struct line_item){order_key((*state >> 30) % ORDERS), cents};
    }
}

NAMED static const struct order *find_order(const struct table *table, uint64_t key) {
    for (uint32_t row = table->heads[bucket_of(key)]; row; row = table->orders[row].next)
        if (table->orders[row].key == key) return &table->orders[row];
    return NULL;
}

NAMED static void add_revenue(const struct table *table, const struct line_item *batch, long *revenue) {
    for (int i = 0; i < BATCH; i++) {
        const struct order *order = find_order(table, batch[i].order_key);
        if (order) revenue[order->region] += batch[i].cents;
    }
}

static void *join_partition(void *index) {
    struct table table = build_table();
    struct line_item batch[BATCH];
    long revenue[REGIONS] = {0};
    uint64_t state = (long)index;
    for (int i = 0; i < BATCHES; i++) {
        scan_line_items(batch, &state);
        add_revenue(&table, batch, revenue);
    }
    printf("%ld cents in the first region\n", revenue[0]);
    free(table.orders);
    free(table.heads);
    return NULL;
}

int main(void) { run_threads(2, join_partition); }
