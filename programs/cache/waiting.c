// Two threads that take turns at a buffer, which one fills and the other reads: waiting spin|yield|sleep ROUNDS.
#include "run_threads.h"
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 512 };

_Alignas(64) volatile long buffer[WORDS];
_Alignas(64) long turn;
static _Alignas(64) sem_t turns[2];
static bool sleeps, yields;
static long rounds;

__attribute__((noinline)) void await_turn(long side) {
    if (sleeps) sem_wait(&turns[side]);
    while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) != side)
        if (yields) sched_yield();
}

__attribute__((noinline)) void *play(void *index) {
    long side = (long)index;
    for (long round = 0; round < rounds; round++) {
        await_turn(side);
        for (int word = 0; word < WORDS; word++)
            if (side) buffer[word];
            else buffer[word] = round;
        __atomic_store_n(&turn, !side, __ATOMIC_RELEASE);
        if (sleeps) sem_post(&turns[!side]);
    }
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    sleeps = !strcmp(argv[1], "sleep"), yields = !strcmp(argv[1], "yield"), rounds = atol(argv[2]);
    sem_init(&turns[0], 0, 1);
    sem_init(&turns[1], 0, 0);
    run_threads(2, play);
}
