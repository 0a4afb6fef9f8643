// Thirty plugins with thread-local storage are loaded while other threads lock, allocate and use that storage.
//
// library: libcounter.so
// wrapper: for i in $(seq 0 29); do cp "${1%/*}/libcounter.so" "$i.so"; done; exec "$@"
#include "announce.h"
#include "run_hot.h"
#include <dlfcn.h>
#include <stdlib.h>

#ifdef LIBRARY
static __thread long counts[64];
long count(void) { return ++counts[63]; }
#else
enum { PLUGINS = 30 };
static long (*counters[PLUGINS])(void);
static _Atomic int loaded;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void use_plugins(void) {
    static __thread long expected[PLUGINS];
    for (int i = 0; i < loaded; i++) CHECK(counters[i]() == ++expected[i]);
    pthread_mutex_lock(&mutex);
    void *volatile block = malloc(5000);
    hot_leaf();
    free(block);
    pthread_mutex_unlock(&mutex);
}

static void *load_plugins(void *unused) {
    for (; loaded < PLUGINS; loaded++) {
        char path[32];
        snprintf(path, sizeof path, "./%d.so", loaded);
        void *plugin = dlopen(path, RTLD_LAZY);
        CHECK(plugin && (counters[loaded] = dlsym(plugin, "count")));
        usleep(4000);
    }
    return unused;
}

int main(void) {
    pthread_t loader = start_thread(load_plugins, 0);
    run_hot(use_plugins);
    pthread_join(loader, NULL);
    announce("every plugin counted per thread");
}
#endif
