// A 10 kHz timer's handler calls hot functions and posts a semaphore, while the threads throw, lock and load a library.
//
// library: libplugin.so
// build: -Wl,-rpath,$ORIGIN
#include "announce.h"
#include "run_hot.h"
#include <dlfcn.h>
#include <mutex>
#include <semaphore.h>
#include <signal.h>
#include <sys/time.h>

#ifndef LIBRARY
static sem_t ticks;
static std::mutex mutex;

NAMED static long triple(long value) {
    spin_work(1, 100);
    return value * 3;
}

static void on_tick(int number) { CHECK(triple(number) == 3 * SIGALRM && sem_post(&ticks) == 0); }

static void compute() {
    std::lock_guard<std::mutex> guard(mutex);
    for (long i = 0; i < 1000; i++) CHECK(triple(i) == 3 * i);
}

static void throw_and_load() {
    try {
        compute();
        throw 1;
    } catch (int) {
        void *plugin = dlopen("libplugin.so", RTLD_NOW);
        CHECK(plugin && dlclose(plugin) == 0);
    }
}

int main() {
    sem_init(&ticks, 0, 0);
    signal(SIGALRM, on_tick);
    itimerval often = {{0, 100}, {0, 100}}, never = {};
    setitimer(ITIMER_REAL, &often, nullptr);
    run_hot(throw_and_load);
    setitimer(ITIMER_REAL, &never, nullptr);
    CHECK(sem_trywait(&ticks) == 0);
    announce("every handler returned");
}
#endif
