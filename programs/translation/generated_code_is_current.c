// Code is rewritten in each way that compilers at run time have, and the new code is what runs.
//
// build: -z execstack
// wrapper.until_the_cache_is_full: exec "$@" 50000
// launcher.until_the_cache_is_full: ulimit -v 600000; exec "$@"
#include "announce.h"
#include "run_threads.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, ALL = PROT_READ | PROT_WRITE | PROT_EXEC, FILLER = 60 };

static _Atomic int finished;

static char *map(int protection, int flags, int file) {
    char *memory = mmap(NULL, 2 * PAGE, protection, flags | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

// Loads from the stack a number of times, and then: mov $value, %eax; ret
static void write_function(char *code, int value) {
    for (int i = 0; i < FILLER; i++) code = mempcpy(code, "\x4c\x8b\x1c\x24", 4);
    memcpy(mempcpy(mempcpy(code, "\xb8", 1), &value, 4), "\xc3", 1);
}

static int call(char *code) {
    __asm__ volatile("" ::"r"(code) : "memory");
    return ((int (*)(void))code)();
}

static void *keep_busy(void *unused) {
    while (!finished) CHECK(strtol("12", NULL, 10) == 12 && usleep(100) == 0);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t other = start_thread(keep_busy, 0);
    int file = memfd_create("code", 0);
    CHECK(ftruncate(file, 2 * PAGE) == 0);
    char *open = map(ALL, MAP_PRIVATE, -1), *toggled = map(PROT_NONE, MAP_PRIVATE, -1), on_stack[512];
    char *written = map(PROT_READ | PROT_WRITE, MAP_SHARED, file), *run = map(PROT_READ | PROT_EXEC, MAP_SHARED, file);
    for (int value = 0; value < 50; value++) {
        char *across_pages = toggled + PAGE - 4 * FILLER - 2;
        CHECK(mprotect(toggled, 2 * PAGE, PROT_READ | PROT_WRITE) == 0);
        write_function(across_pages, value / 2);
        CHECK(mprotect(toggled, PAGE, PROT_EXEC) == 0 && mprotect(toggled + PAGE, PAGE, PROT_EXEC) == 0);
        write_function(written, value);
        write_function(on_stack, value);
        CHECK(call(across_pages) == value / 2 && call(run) == value && call(on_stack) == value);
        // movb $value, 1(%rip); mov $0, %eax; ret
        memcpy(open + PAGE, (char[]){0xc6, 5, 1, 0, 0, 0, value, 0xb8, 0, 0, 0, 0, 0xc3}, 13);
        CHECK(call(open + PAGE) == value);
    }
    // With alignment checks on: pushf; orl $0x40000, (%rsp); popf; jmp .+2
    // pushf; andl $~0x40000, (%rsp); popf; mov $7, %eax; ret
    memcpy(open + PAGE, "\x9c\x81\x0c\x24\0\0\4\0\x9d\xeb\0\x9c\x81\x24\x24\xff\xff\xfb\xff\x9d\xb8\7\0\0\0\xc3", 26);
    CHECK(call(open + PAGE) == 7);
    for (int value = 0, times = argc > 1 ? atoi(argv[1]) : 50; value < times; value++) {
        write_function(open, value);
        CHECK(call(open) == value);
    }
    finished = 1;
    CHECK(pthread_join(other, NULL) == 0);
    announce("the newest code ran each time");
}
