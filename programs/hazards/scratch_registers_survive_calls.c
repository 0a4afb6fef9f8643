// An assembly caller keeps values in every scratch register across a call, as GCC does when it knows the callee. The
// callee keeps one in the red zone and the carry flag across its loop, and returns the flag.
#include "announce.h"
#include "run_hot.h"

bool registers_survive(void);
__asm__(".text\n"
        ".type careful_leaf, @function\ncareful_leaf: .cfi_startproc\n"
        "mov %rbx, -128(%rsp)\n"
        "mov $500, %ebx\n"
        "1: nopl 0x100(%rax, %rax); dec %ebx; jnz 1b\n"
        "mov -128(%rsp), %rbx\n"
        "ret\n"
        ".cfi_endproc\n.size careful_leaf, . - careful_leaf\n"

        ".type registers_survive, @function\nregisters_survive: .cfi_startproc\n"
        "push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -16\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n mov $100 + \\n, %eax; movq %rax, %xmm\\n\n.endr\n"
        ".set value, 1\n"
        ".irp r, rax,rbx,rcx,rdx,rsi,rdi,r8,r9,r10,r11\n mov $value, %\\r; .set value, value + 1\n.endr\n"
        "stc; call careful_leaf; jnc 2f\n"
        "clc; call careful_leaf; jc 2f\n"
        ".set value, 1\n"
        ".irp r, rax,rbx,rcx,rdx,rsi,rdi,r8,r9,r10,r11\n cmp $value, %\\r; jne 2f; .set value, value + 1\n.endr\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n movq %xmm\\n, %rax; cmp $100 + \\n, %rax; jne 2f\n.endr\n"
        "mov $1, %eax; jmp 3f\n"
        "2: xor %eax, %eax\n"
        "3: pop %rbx; .cfi_adjust_cfa_offset -8; ret\n"
        ".cfi_endproc\n.size registers_survive, . - registers_survive");

static void check_registers(void) { CHECK(registers_survive()); }

int main(void) {
    run_hot(check_registers);
    announce("every register survived");
}
