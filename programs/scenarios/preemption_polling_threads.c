// Each aligner has a progress reporter that polls an empty pipe without blocking, so four threads want two CPUs and
// half of them do nothing useful. The fix lets the reporters block.
//
// cause: preemption
// function: alignment_score | search_database
// resource: CPU
// culprit: next_update | report_progress | reporter
#define _GNU_SOURCE
#include "arguments.h"
#include "pin_thread.h"
#include "run_threads.h"
#include "spin_work.h"
#include <poll.h>

enum { LENGTH = 300, SEQUENCES = 2000, REPORT_EVERY = 400 };
struct update { int done, best; };
static int poll_timeout;

static inline int larger(int a, int b) { return a > b ? a : b; }

NAMED static void read_sequence(char *bases, uint64_t *state) {
    for (int i = 0; i < LENGTH; i++) bases[i] = "ACGT"[(*state = spin_work(*state, 1)) >> 62];
}

NAMED static int alignment_score(const char *query, const char *subject) {
    int row[LENGTH + 1] = {0}, best = 0;
    for (int i = 0; i < LENGTH; i++)
        for (int j = 1, diagonal = 0; j <= LENGTH; j++) {
            int matched = diagonal + 3 * (query[i] == subject[j - 1]) - 1;
            diagonal = row[j];
            row[j] = larger(larger(0, matched), larger(row[j], row[j - 1]) - 2);
            best = larger(best, row[j]);
        }
    return best;
}

NAMED static void search_database(uint64_t state, int updates) {
    char query[LENGTH], subject[LENGTH];
    struct update update = {0};
    read_sequence(query, &state);
    while (update.done < SEQUENCES) {
        read_sequence(subject, &state);
        update.best = larger(update.best, alignment_score(query, subject));
        if (++update.done % REPORT_EVERY == 0) CHECK(write(updates, &update, sizeof update) == sizeof update);
    }
}

NAMED static bool next_update(int updates, struct update *update) {
    struct pollfd watched = {.fd = updates, .events = POLLIN};
    while (poll(&watched, 1, poll_timeout) <= 0) {}
    return read(updates, update, sizeof *update) == sizeof *update;
}

static void *report_progress(void *updates) {
    pthread_setname_np(pthread_self(), "reporter");
    struct update update;
    while (next_update((long)updates, &update)) printf("%d searched, best score %d\n", update.done, update.best);
    return NULL;
}

static void *run_aligner(void *index) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    pthread_setname_np(pthread_self(), "aligner");
    pthread_t reporter = start_thread(report_progress, ends[0]);
    search_database((long)index, ends[1]);
    close(ends[1]);
    pthread_join(reporter, NULL);
    return NULL;
}

int main(int argc, char **argv) {
    poll_timeout = is_slow(argc, argv) ? 0 : -1;
    // A larger machine would have spare CPUs for the reporters.
    pin_thread(0, 2);
    run_threads(2, run_aligner);
}
