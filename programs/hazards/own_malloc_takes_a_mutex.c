// The allocator is the program's own, takes a pthread mutex, and is first used by a library's constructor.
//
// library: libearly.so
// build: -Wl,--no-as-needed -learly -Wl,-rpath,$ORIGIN -fno-builtin
#include "announce.h"
#include "run_hot.h"
#include <stdlib.h>
#include <string.h>

#ifdef LIBRARY
char *early_text;
__attribute__((constructor)) static void allocate_early(void) { early_text = strdup("allocated before main"); }
#else
extern char *early_text;
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static _Alignas(16) char heap[64 << 20];
static size_t used;

void *malloc(size_t size) {
    CHECK(pthread_mutex_lock(&mutex) == 0);
    char *block = heap + used;
    used += (size + 15) & -16;
    CHECK(used < sizeof heap / 2);
    spin_work(1, 2000);
    pthread_mutex_unlock(&mutex);
    return block;
}

void free(void *block) { (void)block; }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { return old ? memmove(malloc(size), old, size) : malloc(size); }

static void allocate(void) { CHECK(malloc(16)); }

int main(void) {
    run_hot(allocate);
    announce(early_text);
}
#endif
