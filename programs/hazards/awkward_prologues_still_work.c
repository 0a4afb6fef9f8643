// Functions with no padding between them, whose first five bytes cannot simply be replaced by a jump.
//
// build.stripped: -s
// build.fixed_address: -no-pie
#include "announce.h"
#include "run_hot.h"

#define FUNCTION(name, body)                                          \
    long name(long);                                                  \
    __asm__(".text\n.type " #name ", @function\n" #name ":\n"         \
            ".cfi_startproc\n" body "\n.cfi_endproc\n.size " #name ", . - " #name)

__attribute__((used)) static long answer = 42;

FUNCTION(one_byte, "ret");
FUNCTION(three_bytes, "mov %edi, %eax; ret");
FUNCTION(loops_into_prologue, "xor %eax, %eax; 1: inc %eax; dec %edi; jnz 1b; ret");
FUNCTION(loops_to_entry, "1: dec %edi; jnz 1b; mov $7, %eax; ret");
FUNCTION(returns_early, "test %edi, %edi; jz 1f; lea 1(%rdi), %eax; ret; 1: mov $9, %eax; ret");
FUNCTION(loads_relative, "mov answer(%rip), %rax; ret");
FUNCTION(calls_at_once, "call three_bytes; inc %eax; ret");
FUNCTION(jumps_to_tail, "jmp three_bytes");
FUNCTION(jumps_through_register, "lea three_bytes(%rip), %rax; jmp *%rax");
FUNCTION(counts_with_loop, "mov %edi, %ecx; jrcxz 2f; 1: loop 1b; 2: mov %edi, %eax; ret");
FUNCTION(reads_own_address, "call 1f; 1: pop %rax; lea 1b(%rip), %rdx; sub %rdx, %rax; ret");
FUNCTION(falls_through, "inc %edi");
FUNCTION(is_fallen_into, "lea 1(%rdi), %eax; ret");
FUNCTION(has_cold_part, "xor %eax, %eax; .Lagain: inc %eax; dec %edi; jnz the_cold_part; ret");
FUNCTION(the_cold_part, "inc %eax; jmp .Lagain");
FUNCTION(has_jump_table, "xor %eax, %eax; .Lcase0: inc %eax; .Lcase1: inc %eax; .Lcase2: dec %edi; js 1f\n"
                         "lea .Ltable(%rip), %rdx; movslq (%rdx, %rdi, 4), %rcx; add %rdx, %rcx; jmp *%rcx; 1: ret\n"
                         ".pushsection .rodata\n"
                         ".Ltable: .long .Lcase0 - .Ltable, .Lcase1 - .Ltable, .Lcase2 - .Ltable; .popsection");

static void call_each(void) {
    one_byte(0);
    CHECK(three_bytes(5) == 5);
    CHECK(loops_into_prologue(500) == 500);
    CHECK(loops_to_entry(50) == 7);
    CHECK(returns_early(0) == 9 && returns_early(1) == 2);
    CHECK(loads_relative(0) == 42);
    CHECK(calls_at_once(5) == 6);
    CHECK(jumps_to_tail(5) == 5 && jumps_through_register(6) == 6);
    CHECK(counts_with_loop(0) == 0 && counts_with_loop(200) == 200);
    CHECK(reads_own_address(0) == 0);
    CHECK(falls_through(1) == 3 && is_fallen_into(1) == 2);
    CHECK(has_cold_part(100) == 199);
    CHECK(has_jump_table(3) == 5);
}

int main(void) {
    run_hot(call_each);
    announce("every function gave its answer");
}
