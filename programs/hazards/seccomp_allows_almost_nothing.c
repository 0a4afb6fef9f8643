// Hot threads install a filter that kills the process for any call that they do not make themselves, and carry on.
//
// build.by_prctl: -DBY_PRCTL
#include "run_hot.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

static _Atomic int finished;

static void install_filter(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(write), ALLOW(exit_group), ALLOW(clock_gettime),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
#ifdef BY_PRCTL
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
#else
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
#endif
}

NAMED static void short_step(void) { spin_work(1, 100); }

static void *confine_and_work(void *unused) {
    WHILE_HOT short_step();
    install_filter();
    WHILE_HOT short_step();
    if (++finished == 2) _exit(write(1, "survived the filter\n", 20) != 20);
    for (;;) spin_work(1, 1000);
    return unused;
}

int main(void) {
    start_thread(confine_and_work, 0);
    confine_and_work(NULL);
}
