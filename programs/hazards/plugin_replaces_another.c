// Different plugins take turns at one address: for long enough to be patched, and then in quick succession.
//
// library: libfirst.so -DFACTOR=3
// library: libsecond.so -DFACTOR=5 -O0
// build: -Wl,-rpath,$ORIGIN
#include "announce.h"
#include "run_hot.h"
#include <dlfcn.h>

#ifdef LIBRARY
long multiply(long value) {
    spin_work(1, 1000);
    return value * FACTOR;
}
#else
static long (*multiply)(long), factor;

static void call_plugin(void) { CHECK(multiply(7) == 7 * factor); }

static void call_briefly(void (*step)(void)) {
    for (int i = 0; i < 500; i++) step();
}

static void use_each(void (*run)(void (*)(void))) {
    for (factor = 3; factor <= 5; factor += 2) {
        void *plugin = dlopen(factor == 3 ? "libfirst.so" : "libsecond.so", RTLD_NOW);
        CHECK(plugin && (multiply = dlsym(plugin, "multiply")));
        run(call_plugin);
        CHECK(dlclose(plugin) == 0);
    }
}

static void swap_quickly(void) { use_each(call_briefly); }

int main(void) {
    use_each(run_hot);
    run_hot_pair(swap_quickly, hot_leaf);
    announce("each plugin ran its own code");
}
#endif
