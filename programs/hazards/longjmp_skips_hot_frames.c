// Jumps leave five frames at once, directly and from a signal handler.
//
// build.fortified: -D_FORTIFY_SOURCE=2
#include "announce.h"
#include "run_hot.h"
#include <setjmp.h>
#include <signal.h>

static __thread sigjmp_buf landing;

static void jump_from_handler(int number) { siglongjmp(landing, number); }

NAMED static void descend(int depth, bool by_signal) {
    spin_work(1, 50);
    if (depth > 1) descend(depth - 1, by_signal);
    else if (depth == 1 && by_signal) raise(SIGUSR1);
    else if (depth == 1) siglongjmp(landing, 1);
    CHECK(depth == 0);
}

NAMED static void jump_once(bool by_signal) {
    int value = sigsetjmp(landing, by_signal);
    if (!value) descend(5, by_signal);
    CHECK(value == (by_signal ? SIGUSR1 : 1));
}

static void jump_many_times(void) {
    for (int i = 0; i < 100; i++) jump_once(i == 0);
}

int main(void) {
    signal(SIGUSR1, jump_from_handler);
    run_hot(jump_many_times);
    announce("every jump landed");
}
