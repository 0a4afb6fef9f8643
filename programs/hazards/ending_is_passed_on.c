// The program ends badly while another thread is still hot.
//
// build: -DEND=exit(3)
// ends: exit 3
// build.abort: -UEND -DEND=abort()
// ends.abort: signal 6
// build.killed: -UEND -DEND=raise(SIGKILL)
// ends.killed: signal 9
// build.main_thread_leaves: -UEND -DEND=pthread_exit(NULL)
// ends.main_thread_leaves: exit 0
#include "announce.h"
#include "run_hot.h"
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

static void *outlast_main(void *unused) {
    for (int i = 0; i < 2; i++) WHILE_HOT hot_leaf();
    return unused;
}

int main(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    start_thread(outlast_main, 0);
    WHILE_HOT hot_leaf();
    announce("about to end");
    END;
}
