// Runs an instruction that the translator cannot follow.
#include <stdio.h>

int main(void) {
    __asm__ volatile("sub $128, %%rsp; push $0x33; lea 1f(%%rip), %%rax; push %%rax; lretq; 1: add $128, %%rsp" ::: "rax");
    puts("went on");
}
