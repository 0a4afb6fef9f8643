// With glibc's debugging allocator preloaded, every allocation must come from it.
//
// needs: test -e /usr/lib/x86_64-linux-gnu/libc_malloc_debug.so.0
// env: LD_PRELOAD=libc_malloc_debug.so.0
// env: MALLOC_CHECK_=3
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    void *volatile block = malloc(100);
    printf("%zu\n", malloc_usable_size(block));
    free(block);
    block = valloc(5000);
    free(block);
}
