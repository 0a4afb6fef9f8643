// Threads format log lines into one FILE, which locks itself for each call. The fix is a stream each.
//
// cause: lock
// function: log_reading
// resource: stdio | FILE | fprintf | open_log
// culprit: log_reading
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

static FILE *logs[2];

NAMED static FILE *open_log(void) {
    FILE *log = fopen("/dev/null", "w");
    CHECK(log);
    return log;
}

NAMED static void log_reading(FILE *log, int sensor, double value) {
    CHECK(fprintf(log, "sensor %d read %.12f, squared %.12e\n", sensor, value, value * value) > 0);
}

static void *worker(void *index) {
    for (int i = 0; i < 750000; i++) log_reading(logs[(long)index], i, i / 7.0);
    return NULL;
}

int main(int argc, char **argv) {
    logs[0] = open_log();
    // Keeps the two FILE objects off each other's cache lines.
    void *volatile gap = malloc(4096);
    logs[1] = is_slow(argc, argv) ? logs[0] : open_log();
    run_threads(2, worker);
    free(gap);
}
