// Two threads lock, and call through a pointer, in builds and environments that keep a preloaded agent out or change
// what it meets.
//
// build.control_flow_protection: -fcf-protection=full -Wl,-z,ibtplt
// env.control_flow_protection: GLIBC_TUNABLES=glibc.cpu.hwcaps=SHSTK
// build.without_plt: -fno-plt -Wl,-z,now
// build.without_unwind_tables: -fno-asynchronous-unwind-tables -s
// build.static: -static
// build.static_pie: -static-pie
// needs.musl: command -v musl-gcc
// compiler.musl: musl-gcc
// needs.musl_static: command -v musl-gcc
// compiler.musl_static: musl-gcc
// build.musl_static: -static
// wrapper.behind_shell: "$@"; exit
// needs.set_uid: test "$(id -u)" = 0
// wrapper.set_uid: cp "$1" copy && chown 65534 copy && chmod u+s copy && exec ./copy
// needs.address_sanitizer: test -e "$(gcc -print-file-name=libasan.so)"
// build.address_sanitizer: -fsanitize=address
// needs.jemalloc: test -e "$(gcc -print-file-name=libjemalloc.so.2)"
// build.jemalloc: -l:libjemalloc.so.2
// needs.tcmalloc: test -e "$(gcc -print-file-name=libtcmalloc_minimal.so.4)"
// build.tcmalloc: -l:libtcmalloc_minimal.so.4
#include "announce.h"
#include "run_hot.h"
#include <stdlib.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void (*volatile indirect)(void) = hot_leaf;
static volatile int inside;

NAMED static void take_turn(void) {
    void *volatile block = malloc(100000);
    CHECK(block && pthread_mutex_lock(&mutex) == 0 && inside++ == 0);
    indirect();
    CHECK(--inside == 0 && pthread_mutex_unlock(&mutex) == 0);
    free(block);
    indirect();
}

int main(void) {
    run_hot(take_turn);
    announce("the threads took turns");
}
