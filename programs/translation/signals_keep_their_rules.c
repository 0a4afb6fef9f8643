// Masks, restarts, one-shot handlers, queues and changes to the context work as the kernel's do, and a stream of signals
// harms no register.
#include "announce.h"
#include "check.h"
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <xmmintrin.h>

static volatile int count, sum;
static sigset_t inside;
static int ends[2];

static void note(int number, siginfo_t *information, void *context) {
    (void)number, (void)context;
    sigprocmask(SIG_BLOCK, NULL, &inside);
    CHECK(_MM_GET_ROUNDING_MODE() == _MM_ROUND_NEAREST);
    __asm__ volatile("pcmpeqd %%xmm7, %%xmm7; mov $-1, %%r10; mov $-1, %%r11" ::: "xmm7", "r10", "r11");
    count++, sum = sum % 1000 * 10 + information->si_value.sival_int;
}

static void fill_pipe(int number, siginfo_t *information, void *context) {
    (void)number, (void)information, (void)context;
    CHECK(write(ends[1], "!", 1) == 1);
}

static void change_context(int number, siginfo_t *information, void *context) {
    (void)number, (void)information;
    sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGHUP);
    ((ucontext_t *)context)->uc_mcontext.fpregs->mxcsr |= _MM_ROUND_UP;
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    CHECK(sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags}, NULL) == 0);
}

static void alarm_in(long first, long then) { setitimer(ITIMER_REAL, &(struct itimerval){{0, then}, {0, first}}, NULL); }

static void calls_restart_only_if_asked(void) {
    char byte;
    CHECK(pipe(ends) == 0);
    handle(SIGALRM, fill_pipe, SA_RESTART);
    alarm_in(20000, 0);
    CHECK(read(ends[0], &byte, 1) == 1);
    handle(SIGALRM, note, 0);
    alarm_in(5000, 5000);
    CHECK(read(ends[0], &byte, 1) == -1 && errno == EINTR);
    alarm_in(0, 0);
}

static void queues_and_masks_hold(void) {
    sigset_t blocked, waiting;
    sigemptyset(&blocked), sigaddset(&blocked, SIGRTMIN), sigaddset(&blocked, SIGUSR2);
    sigemptyset(&waiting), sigaddset(&waiting, SIGTERM);
    handle(SIGRTMIN, note, 0);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    for (int value = 1; value <= 3; value++) sigqueue(getpid(), SIGRTMIN, (union sigval){value});
    count = sum = 0;
    CHECK(sigsuspend(&waiting) == -1 && count == 1);
    CHECK(sigismember(&inside, SIGTERM) && sigismember(&inside, SIGRTMIN) && !sigismember(&inside, SIGUSR2));
    sigprocmask(SIG_UNBLOCK, &blocked, NULL);
    CHECK(count == 3 && sum == 123);
    struct sigaction after;
    handle(SIGUSR1, note, SA_RESETHAND | SA_NODEFER);
    CHECK(raise(SIGUSR1) == 0 && !sigismember(&inside, SIGUSR1));
    CHECK(sigaction(SIGUSR1, NULL, &after) == 0 && after.sa_handler == SIG_DFL);
    CHECK(sigaction(SIGKILL, &after, NULL) == -1 && errno == EINVAL);
    CHECK(syscall(SYS_rt_sigaction, SIGUSR1, 8, NULL, 8) == -1 && errno == EFAULT);
}

static void registers_survive_a_stream(void) {
    handle(SIGALRM, note, 0);
    alarm_in(200, 200);
    long result;
    count = 0;
    __asm__ volatile("xor %%r10d, %%r10d; xor %%r11d, %%r11d; pxor %%xmm7, %%xmm7\n"
                     "1: stc; lea 2f(%%rip), %0; jmp *%0; 2: adc $0, %%r10; dec %%r11; cmpl $200, %1; jl 1b\n"
                     "movq %%xmm7, %0; add %%r10, %0; add %%r11, %0"
                     : "=&r"(result) : "m"(count) : "r10", "r11", "xmm7", "cc");
    alarm_in(0, 0);
    CHECK(result == 0);
}

int main(void) {
    calls_restart_only_if_asked();
    queues_and_masks_hold();
    handle(SIGUSR1, change_context, 0);
    CHECK(raise(SIGUSR1) == 0 && sigprocmask(SIG_BLOCK, NULL, &inside) == 0 && sigismember(&inside, SIGHUP));
    registers_survive_a_stream();
    CHECK(_MM_GET_ROUNDING_MODE() == _MM_ROUND_UP);
    announce("every rule held");
}
