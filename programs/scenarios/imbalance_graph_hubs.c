// PageRank gives a second thread the first half of the pages, where the hubs are, and waits for it on a semaphore in
// every round. The fix gives it half of the links.
//
// cause: imbalance
// function: run_round
// resource: round_done
// culprit: gather_ranks
// build: -lm
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"
#include <math.h>
#include <semaphore.h>

enum { PAGES = 8192, MOST_LINKS = PAGES * 200, ROUNDS = 1000 };
static struct {
    int first_link[PAGES + 1], links_out[PAGES];
    uint16_t sources[MOST_LINKS];
} graph;
static double ranks[PAGES], shares[PAGES];
static int border;
static sem_t round_started, round_done;

NAMED static void load_graph(void) {
    uint64_t state = 1;
    int links = 0;
    for (int page = 0; page < PAGES; page++) {
        // A crawl finds the best linked pages first.
        for (int count = 4 + 900 * exp(-5.0 * page / PAGES); count > 0; count--) {
            state = spin_work(state, 1);
            graph.links_out[graph.sources[links++] = (state >> 40) % PAGES]++;
        }
        graph.first_link[page + 1] = links;
        ranks[page] = 1.0 / PAGES;
    }
}

NAMED static int page_at_half_of_links(void) {
    int page = 0;
    while (graph.first_link[page] < graph.first_link[PAGES] / 2) page++;
    return page;
}

NAMED static void share_out_ranks(void) {
    for (int page = 0; page < PAGES; page++) shares[page] = ranks[page] / graph.links_out[page];
}

NAMED static void gather_ranks(int from, int to) {
    for (int page = from; page < to; page++) {
        double sum = 0;
        for (int link = graph.first_link[page]; link < graph.first_link[page + 1]; link++)
            sum += shares[graph.sources[link]];
        ranks[page] = 0.15 / PAGES + 0.85 * sum;
    }
}

static void *assist(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        while (sem_wait(&round_started)) {}
        gather_ranks(0, border);
        sem_post(&round_done);
    }
    return unused;
}

NAMED static void run_round(void) {
    share_out_ranks();
    sem_post(&round_started);
    gather_ranks(border, PAGES);
    while (sem_wait(&round_done)) {}
}

int main(int argc, char **argv) {
    bool slow = is_slow(argc, argv);
    load_graph();
    border = slow ? PAGES / 2 : page_at_half_of_links();
    CHECK(sem_init(&round_started, 0, 0) == 0 && sem_init(&round_done, 0, 0) == 0);
    pthread_t assistant = start_thread(assist, 0);
    for (int round = 0; round < ROUNDS; round++) run_round();
    pthread_join(assistant, NULL);
    printf("top rank %.6f\n", ranks[0]);
}
