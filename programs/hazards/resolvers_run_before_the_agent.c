// A library's IFUNC resolver asks for the processor's features while the loader is still relocating.
//
// library: libresolver.so
// build: -lresolver -Wl,-rpath,$ORIGIN
#include <stdio.h>
#include <sys/auxv.h>

#ifdef LIBRARY
static int small_pages(void) { return 1; }
static int other_pages(void) { return 2; }
static void *pick(void) { return getauxval(AT_PAGESZ) == 4096 ? small_pages : other_pages; }
static int chosen(void) __attribute__((ifunc("pick")));
int result(void) { return chosen(); }
#else
int result(void);
int main(void) { printf("%d\n", result()); }
#endif
