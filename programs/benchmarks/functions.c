// Two threads call the first COUNT of 100,000 functions in turn, ten times over: `functions COUNT`. The assembler
// makes them, since a compiler takes minutes.
#include "run_threads.h"
#include <stdlib.h>

__asm__(".pushsection .data.rel.ro, \"aw\"; functions:; .popsection\n"
        ".macro function\n"
        "    .pushsection .data.rel.ro; .quad step_\\@; .popsection\n"
        "    .p2align 4; .type step_\\@, @function\n"
        "step_\\@: .cfi_startproc\n"
        "    mov $300, %ecx\n"
        "1:  imul (%rdi), %rax; dec %ecx; jnz 1b\n"
        "    ret; .cfi_endproc; .size step_\\@, . - step_\\@\n"
        ".endm\n"
        ".pushsection .text; .rept 100000; function; .endr; .popsection");
extern void (*const functions[])(long *);

static long count;

static void *caller(void *index) {
    for (long call = 0; call < 10 * count; call++) functions[call % count](&count);
    return index;
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && (count = atof(argv[1])) <= 100000);
    run_threads(2, caller);
}
