// Instructions name the two registers that the translator takes, reach data from afar, and carry flags across every
// kind of jump.
//
// build.fixed_address: -no-pie
// build.static: -static
#include "announce.h"
#include "check.h"

#define FUNCTION(name, body) \
    long name(long, long *); \
    __asm__(".text\n" #name ":\n" body "\n")

__attribute__((used, aligned(16))) static long words[4] = {10, 20, 30, 40};
__attribute__((used)) static __thread long own[2] = {5, 6};

FUNCTION(indexes_with_both, "mov %rsi, %r11; mov %rdi, %r10; mov (%r11, %r10, 8), %r11; add (%rsi), %r10\n"
                            "lea (%r10, %r11), %rax; ret");
FUNCTION(keeps_both_across_paths, "mov $3, %r10; mov $4, %r11; lea 1f(%rip), %rax; jmp *%rax\n"
                                  "1: call 2f; lea (%r10, %r11), %rax; ret; 2: mov $1, %r10b; ret");
FUNCTION(calls_through_both, "lea 1f(%rip), %r11; mov %r11, -16(%rsp); lea -16(%rsp), %r10; call *(%r10); jmp *%r11\n"
                             "1: mov $7, %eax; ret");
FUNCTION(relative_operands, "mov $1, %r10; add words+8(%rip), %r10; addq $2, words(%rip); subq $2, words(%rip)\n"
                            "mov $0, %eax; mov words+16(%rip), %ah; push words+24(%rip); pop %r11\n"
                            "movdqa words(%rip), %xmm9; pextrq $1, %xmm9, %rsi\n"
                            "add %r10, %rax; add %r11, %rax; add %rsi, %rax; ret");
FUNCTION(thread_local_operands, "mov $own@tpoff, %r11; mov %fs:(%r11, %rdi, 8), %r10; mov %fs:own@tpoff, %rax\n"
                                "add %r10, %rax; ret");
FUNCTION(flags_cross_jumps, "push %rdi; popf; lea 1f(%rip), %rax; call *%rax; jrcxz 2f; 2: mov $39, %eax; syscall\n"
                            "pushf; pop %rax; cld; and $0xcd5, %eax; ret; 1: jmp 3f; 3: ret");
FUNCTION(red_zone_is_kept, "mov %rdi, -128(%rsp); mov %rdi, -8(%rsp); mov $200000, %ecx; 1: mov (%rsi), %rax; loop 1b\n"
                           "mov -128(%rsp), %rax; add -8(%rsp), %rax; ret");
FUNCTION(returns_past_arguments, "push $8; push $9; call 1f; ret; 1: mov 8(%rsp), %rax; ret $16");
FUNCTION(system_call_sets_two, "mov $39, %eax; syscall; 1: pushf; pop %rax; xor %r11, %rax; and $0xcd5, %eax\n"
                               "lea 1b(%rip), %rdx; sub %rdx, %rcx; or %rcx, %rax; ret");
FUNCTION(jumps_past_a_prefix, "test %edi, %edi; jz 1f; lock; 1: incq (%rsi); mov (%rsi), %rax; ret");
FUNCTION(copies_backwards, "lea 8(%rsi), %rdi; lea 16(%rsi), %rsi; mov $2, %ecx; std; rep movsq; cld\n"
                           "mov 8(%rdi), %rax; ret");
FUNCTION(uses_its_own_gs, "mov %rsi, %r8; mov $0x1001, %edi; mov $158, %eax; syscall; mov $1, %r10\n"
                          "incq %gs:(, %r10, 8); mov %gs:8, %rax; sub 8(%r8), %rax; add %gs:0, %rax; ret");

int main(void) {
    long data[3] = {100, 200, 300};
    CHECK(indexes_with_both(2, data) == 402);
    CHECK(keeps_both_across_paths(0, data) == 5);
    CHECK(calls_through_both(0, data) == 7);
    CHECK(relative_operands(0, data) == 30 * 256 + 21 + 40 + 20);
    CHECK(thread_local_operands(1, data) == 11);
    for (long flags = 0; flags < 0x1000; flags++)
        if (!(flags & ~0xcd5)) CHECK(flags_cross_jumps(flags, data) == flags);
    CHECK(red_zone_is_kept(21, data) == 42);
    CHECK(returns_past_arguments(0, data) == 9);
    CHECK(system_call_sets_two(0, data) == 0);
    CHECK(jumps_past_a_prefix(0, data) == 101 && jumps_past_a_prefix(1, data) == 102);
    CHECK(copies_backwards(0, data) == 300);
    CHECK(uses_its_own_gs(0, data) == 300);
    announce("every instruction did what it does");
}
