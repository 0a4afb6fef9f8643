// Allocates in each way, with sizes that nothing else asks for, and prints each size and address.
//
// build: -fno-builtin
// build.static: -static
#include "check.h"
#include <cstdlib>
#include <new>

static void *tell(size_t size, void *address) {
    printf("%zu %zu\n", size, (size_t)address);
    return address;
}

static void allocate() {
    try {
        tell(0, operator new(size_t(1) << 60));
    } catch (const std::bad_alloc &) {
    }
    void *aligned;
    CHECK(posix_memalign(&aligned, 64, 7001) == 0);
    free(tell(7001, aligned));
    tell(7003, realloc(tell(7002, malloc(7002)), 7003));
    tell(7004, calloc(4, 1751));
    tell(7005, aligned_alloc(128, 7005));
    tell(7006, operator new[](7006));
    tell(7007, operator new(7007, std::align_val_t(256), std::nothrow));
    free(tell(700'008, malloc(700'008)));
}

// Often enough that the callers' stacks are no longer sent.
int main() {
    for (int i = 0; i < 600; i++) allocate();
}
