// Makes accesses of the kind named by its argument within a page at a fixed address, where a test knows to look.
#include "run_threads.h"
#include <string.h>
#include <sys/mman.h>

#define RUN(code) \
    __asm__ volatile("mov %0, %%rbx\n" code ::"r"(page) : "rax", "rbx", "rcx", "rsi", "rdi", "r10", "r11", "memory")

static char *const page = (char *)0x10000000;
__attribute__((used)) static const int indices[16] = {3, -1, 7, 5, [15] = 9}, signs[8] = {-1, 0, -1};

static void *touch(void *index) {
    ((volatile long *)page)[(long)index] = 1;
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && mmap(page, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
    if (!strcmp(argv[1], "plain"))
        RUN("movb (%%rbx), %%al; movw %%ax, 2(%%rbx); lock incl 4(%%rbx); prefetcht0 (%%rbx); nopl 9(%%rbx)\n"
            "lea 64(%%rbx), %%r11; mov $2, %%r10; movups (%%r11, %%r10, 8), %%xmm0; inc %%r10; mov %%r10, (%%r11, %%r10, 8)\n"
            "mov 128(%%ebx), %%eax; mov 0x10000100, %%eax; mov %%rbx, %%rsi; sub %%fs:0, %%rsi; mov %%fs:512(%%rsi), %%eax\n"
            "xchg %%rsp, %%r11; pushq 8(%%rbx); pop %%rax; xchg %%rsp, %%r11\n"
            "mov $3, %%ecx; 1: movb $0, 1000(%%rbx, %%rcx, 2); dec %%ecx; jnz 1b");
    if (!strcmp(argv[1], "strings"))
        RUN("lea 8(%%rbx), %%rsi; lea 108(%%rbx), %%rdi; mov $2, %%ecx; std; rep movsl; cld; rep stosb\n"
            "movb $1, 201(%%rbx); lea 200(%%rbx), %%rdi; mov $1, %%al; mov $9, %%ecx; repne scasb");
    if (!strcmp(argv[1], "avx2"))
        RUN("vmovdqu signs(%%rip), %%ymm9; vmovdqu indices(%%rip), %%ymm10; vmaskmovps %%ymm0, %%ymm9, 32(%%rbx)\n"
            "vpgatherdd %%ymm9, 100(%%rbx, %%ymm10, 8), %%ymm0");
    if (!strcmp(argv[1], "avx512"))
        RUN("vmovdqu32 indices(%%rip), %%zmm27; mov $0x8000000000008002, %%rax; kmovq %%rax, %%k3; vmovdqu8 %%zmm0, (%%rbx)%{%%k3%}\n"
            "vpcompressd %%zmm0, 256(%%rbx)%{%%k3%}; vaddps 64(%%rbx), %%zmm0, %%zmm0\n"
            "vpscatterdd %%zmm0, 500(%%rbx, %%zmm27, 4)%{%%k3%}");
    if (!strcmp(argv[1], "threads")) run_threads(3, touch);
}
