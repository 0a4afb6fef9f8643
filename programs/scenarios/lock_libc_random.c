// Two annealers improve separate tours and share nothing but the lock hidden in random(). The fix is a generator each.
//
// cause: lock
// function: propose_move
// resource: random
// culprit: propose_move
// build: -lm
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"
#include <math.h>

enum { CITIES = 200, STAGES = 100, MOVES = 16000 };
struct city { float x, y; };
struct move { int from, to; float tolerance; };
struct annealer {
    struct city tour[CITIES];
    struct random_data generator;
    char generator_state[128];
};
static bool slow;

static inline float distance(struct city a, struct city b) {
    return sqrtf((a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y));
}

NAMED static struct move propose_move(struct annealer *annealer, float temperature) {
    int32_t draws[3];
    for (int i = 0; i < 3; i++)
        if (slow) draws[i] = random();
        else random_r(&annealer->generator, &draws[i]);
    int a = 1 + draws[0] % (CITIES - 2), b = 1 + draws[1] % (CITIES - 2);
    return (struct move){a < b ? a : b, a < b ? b : a, -temperature * logf((draws[2] + 1.0f) / 0x1p31f)};
}

NAMED static float added_length(const struct city *tour, struct move move) {
    struct city before = tour[move.from - 1], first = tour[move.from], last = tour[move.to], after = tour[move.to + 1];
    return distance(before, last) + distance(first, after) - distance(before, first) - distance(last, after);
}

NAMED static void reverse_leg(struct city *tour, int from, int to) {
    for (; from < to; from++, to--) {
        struct city kept = tour[from];
        tour[from] = tour[to];
        tour[to] = kept;
    }
}

NAMED static void run_stage(struct annealer *annealer, float temperature) {
    for (int i = 0; i < MOVES; i++) {
        struct move move = propose_move(annealer, temperature);
        if (added_length(annealer->tour, move) < move.tolerance) reverse_leg(annealer->tour, move.from, move.to);
    }
}

static void *anneal(void *index) {
    struct annealer annealer = {0};
    initstate_r(1 + (long)index, annealer.generator_state, sizeof annealer.generator_state, &annealer.generator);
    for (int i = 0; i < CITIES; i++) annealer.tour[i] = (struct city){i * i * 37 % 1009, i * 613 % 997};
    for (int stage = 0; stage < STAGES; stage++) run_stage(&annealer, 100 * powf(0.96f, stage));
    float length = 0;
    for (int i = 1; i < CITIES; i++) length += distance(annealer.tour[i - 1], annealer.tour[i]);
    printf("tour of %.0f\n", length);
    return NULL;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    run_threads(2, anneal);
}
