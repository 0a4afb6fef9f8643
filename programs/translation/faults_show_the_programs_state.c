// Prints what the handler is told of each kind of fault and trap, with addresses relative to the faulting code.
//
// build.fixed_address: -no-pie
#include "announce.h"
#include "check.h"
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

// Each sets the registers that the translator borrows, and then goes wrong at its label.
#define FAULT(name, instruction)                                                                             \
    void name(void *);                                                                                       \
    extern char name##_place[];                                                                              \
    __asm__(".text\n" #name ": mov $10, %r10; mov $11, %r11; mov $6, %esi; mov $1, %ecx; xor %eax, %eax\n"   \
            "mov -8(%rsp), %rdx; mov $0, %edx; stc\n" #name "_place:" instruction "; ret\n")
#define TRY(name, argument) try(#name, name, name##_place, argument)

__attribute__((used)) static const long constant = 1;

FAULT(load, "mov (%rdi, %r11), %r10");
FAULT(relative_store, "mov %r11, constant(%rip)");
FAULT(call_through_nothing, "call *(%rdi)");
FAULT(jump_to_data, "jmp *%rdi");
FAULT(string_store, "rep stosb");
FAULT(divide, "div %rax");
FAULT(undefined, "ud2");
FAULT(illegal, ".byte 0x06");
FAULT(breakpoint, "int3");
FAULT(privileged, "hlt");
FAULT(overflow, "call overflow_place");

static sigjmp_buf back;
static siginfo_t told;
static mcontext_t seen;

static void on_fault(int number, siginfo_t *information, void *context) {
    (told = *information, seen = ((ucontext_t *)context)->uc_mcontext);
    siglongjmp(back, number);
}

static void try(const char *name, void (*code)(void *), char *place, char *argument) {
    if (!sigsetjmp(back, 1)) code(argument);
    greg_t *r = seen.gregs;
    char *ip = (char *)r[REG_RIP], *address = told.si_addr;
    printf("%s: signal %d code %d trap %lld at %+ld, r10 %lld r11 %lld rsi %lld rcx %lld carry %lld, address %d%d%d\n", name,
           told.si_signo, told.si_code, r[REG_TRAPNO], ip == argument ? -1 : ip - place, r[REG_R10], r[REG_R11],
           r[REG_RSI], r[REG_RCX], r[REG_EFL] & 1, address == ip, address == argument, address == (char *)&constant);
}

int main(void) {
    static char stack[1 << 16];
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (int number = SIGILL; number <= SIGSEGV; number++) sigaction(number, &action, NULL);
    char *empty_file = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    TRY(load, NULL);
    TRY(load, empty_file);
    TRY(relative_store, NULL);
    TRY(call_through_nothing, NULL);
    TRY(jump_to_data, stack);
    TRY(jump_to_data, NULL);
    TRY(string_store, NULL);
    TRY(divide, NULL);
    TRY(undefined, NULL);
    TRY(illegal, NULL);
    TRY(breakpoint, NULL);
    TRY(privileged, NULL);
    TRY(overflow, NULL);
}
