// Fibers yield inside hot functions and resume on whichever thread is free.
//
// build.by_assembly: -DBY_ASSEMBLY
#include "announce.h"
#include "run_hot.h"
#include <ucontext.h>

enum { FIBERS = 3, STACK_WORDS = 8192 };

#ifdef BY_ASSEMBLY
typedef void *context;
void switch_context(context *from, context *to);
__asm__(".text\n.type switch_context, @function\nswitch_context:\n"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n"
        ".size switch_context, . - switch_context");

static void make_context(context *fresh, void **stack, void (*body)(void)) {
    stack[STACK_WORDS - 2] = body;
    *fresh = &stack[STACK_WORDS - 8];
}
#else
typedef ucontext_t context;
#define switch_context swapcontext

static void make_context(context *fresh, void **stack, void (*body)(void)) {
    getcontext(fresh);
    fresh->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_WORDS * sizeof *stack};
    makecontext(fresh, body, 0);
}
#endif

static struct fiber {
    _Alignas(64) void *stack[STACK_WORDS];
    context self, scheduler;
    int running;
} fibers[FIBERS], *starting;

NAMED static long sum_with_yields(struct fiber *fiber, long depth) {
    if (depth == 0) return 0;
    spin_work(1, 1000);
    switch_context(&fiber->self, &fiber->scheduler);
    volatile long below = sum_with_yields(fiber, depth - 1);
    switch_context(&fiber->self, &fiber->scheduler);
    return below + depth;
}

static void fiber_body(void) {
    for (struct fiber *fiber = starting;;) CHECK(sum_with_yields(fiber, 4) == 10);
}

static void resume_each(void) {
    for (struct fiber *fiber = fibers; fiber < fibers + FIBERS; fiber++) {
        if (__atomic_exchange_n(&fiber->running, 1, __ATOMIC_ACQUIRE)) continue;
        switch_context(&fiber->scheduler, &fiber->self);
        __atomic_store_n(&fiber->running, 0, __ATOMIC_RELEASE);
    }
}

int main(void) {
    for (starting = fibers; starting < fibers + FIBERS; starting++) {
        make_context(&starting->self, starting->stack, fiber_body);
        switch_context(&starting->scheduler, &starting->self);
    }
    run_hot(resume_each);
    announce("every fiber kept its frames");
}
