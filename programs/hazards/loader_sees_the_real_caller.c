// A library finds its sibling only through its own RUNPATH, and forwards a libc call with RTLD_NEXT.
//
// library: libsibling.so -DSIBLING
// library: libmiddle.so -Wl,--enable-new-dtags,-rpath,$ORIGIN/siblings
// build: -lmiddle -fno-builtin
// wrapper: cp "${1%/*}"/*.so .; mkdir siblings; mv libsibling.so siblings; LD_LIBRARY_PATH=. exec "$@"
#include "announce.h"
#include "run_hot.h"
#include <dlfcn.h>

int ask_sibling(void);
int abs(int);

#if defined SIBLING
int sibling_answer(void) { return 42; }
#elif defined LIBRARY
int ask_sibling(void) {
    void *sibling = dlopen("libsibling.so", RTLD_NOW);
    CHECK(sibling);
    spin_work(1, 5000);
    return ((int (*)(void))dlsym(sibling, "sibling_answer"))();
}

int abs(int value) {
    spin_work(1, 5000);
    return 1000 + ((int (*)(int))dlsym(RTLD_NEXT, "abs"))(value);
}
#else
static void use_library(void) { CHECK(ask_sibling() == 42 && abs(-5) == 1005); }

int main(void) {
    run_hot(use_library);
    announce("the loader knew who asked");
}
#endif
