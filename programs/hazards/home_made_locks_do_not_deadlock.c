// Hot functions run under locks that no hook sees, so a thread may be held while the other needs its lock: a ticket
// lock, a futex lock, and a strict hand-over.
#include "announce.h"
#include "run_hot.h"
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>

static atomic_int next_ticket, serving, word, turn;
static volatile int inside;

static void critical_section(void) {
    CHECK(inside++ == 0);
    hot_leaf();
    CHECK(--inside == 0);
}

static void under_ticket_lock(void) {
    for (int ticket = next_ticket++; serving != ticket;) __builtin_ia32_pause();
    critical_section();
    serving++;
}

static void raw_futex(long operation, long value) {
    long result = SYS_futex;
    __asm__ volatile("xor %%r10d, %%r10d; syscall"
                     : "+a"(result)
                     : "D"(&word), "S"(operation), "d"(value)
                     : "rcx", "r10", "r11", "memory");
}

static void under_futex_lock(void) {
    while (atomic_exchange(&word, 1)) raw_futex(FUTEX_WAIT_PRIVATE, 1);
    critical_section();
    word = 0;
    raw_futex(FUTEX_WAKE_PRIVATE, 1);
}

static void *hand_over(void *side) {
    static atomic_bool stopping;
    double until = seconds_now() + 0.15;
    for (bool last = false; !last; turn = !side) {
        while (turn != (long)side) __builtin_ia32_pause();
        critical_section();
        last = stopping || (stopping = seconds_now() > until);
    }
    return NULL;
}

int main(void) {
    run_hot(under_ticket_lock);
    run_hot(under_futex_lock);
    run_threads(2, hand_over);
    announce("no lock stuck");
}
