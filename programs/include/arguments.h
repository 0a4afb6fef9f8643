// The command line of a scenario: slow|fixed [DELAY].
#pragma once
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline bool is_slow(int argc, char **argv) {
    if (argc < 2 || (strcmp(argv[1], "slow") && strcmp(argv[1], "fixed"))) {
        fprintf(stderr, "usage: %s slow|fixed [DELAY]\n", argv[0]);
        exit(2);
    }
    return !strcmp(argv[1], "slow");
}

static inline long delay_or(long fallback, int argc, char **argv) {
    return argc > 2 ? atol(argv[2]) : fallback;
}
