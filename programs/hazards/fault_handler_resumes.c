// The first instruction of a hot function faults, and the handler repairs the page and retries. In the variant it
// recognises the instruction by its address and moves on to a recovery point, as language runtimes do.
//
// build.by_address: -DRECOVER
#include "announce.h"
#include "run_hot.h"
#include <signal.h>
#include <sys/mman.h>

long load_or_minus_one(const long *address);
extern char load_failed[];
__asm__(".text\n.type load_or_minus_one, @function\nload_or_minus_one: .cfi_startproc\n"
        "mov (%rdi), %rax\n"
        "mov $2000, %ecx; 1: dec %ecx; jnz 1b\n"
        "ret\n"
        "load_failed: mov $-1, %rax; ret\n"
        ".cfi_endproc\n.size load_or_minus_one, . - load_or_minus_one");

static __thread long *page;

static void on_fault(int number, siginfo_t *fault, void *context) {
    greg_t *pc = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    CHECK(number == SIGSEGV);
    if (fault->si_addr == page) {
        CHECK(mprotect(page, 4096, PROT_READ) == 0);
    } else {
        CHECK(*pc == (greg_t)load_or_minus_one);
        *pc = (greg_t)load_failed;
    }
}

static void fault_and_resume(void) {
    if (!page) page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(page, 4096, PROT_NONE) == 0);
    for (int i = 0; i < 100; i++) CHECK(load_or_minus_one(page) == 0);
#ifdef RECOVER
    CHECK(load_or_minus_one(NULL) == -1);
#endif
}

int main(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    run_hot(fault_and_resume);
    announce("every fault was resumed");
}
