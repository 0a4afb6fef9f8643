// The user's own preloaded library wraps pthread_mutex_lock, and still sees the program's calls.
//
// library: libcounting.so
// env: LD_PRELOAD=$BUILD/libcounting.so
#include "announce.h"
#include "run_hot.h"
#include <dlfcn.h>

#ifdef LIBRARY
static __thread long calls;

long calls_on_this_thread(void) { return calls; }

int pthread_mutex_lock(pthread_mutex_t *mutex) {
    calls++;
    return ((int (*)(pthread_mutex_t *))dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}
#else
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long (*calls_on_this_thread)(void);

static void lock_once(void) {
    long before = calls_on_this_thread();
    pthread_mutex_lock(&mutex);
    hot_leaf();
    pthread_mutex_unlock(&mutex);
    CHECK(calls_on_this_thread() == before + 1);
}

int main(void) {
    CHECK((calls_on_this_thread = dlsym(RTLD_DEFAULT, "calls_on_this_thread")));
    run_hot(lock_once);
    announce("the preload saw every call");
}
#endif
