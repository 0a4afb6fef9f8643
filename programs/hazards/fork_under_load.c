// Children made by fork, _Fork, a raw clone and daemon run the parent's hot code, while another thread holds locks.
#include "announce.h"
#include "run_hot.h"
#include "wait_for_child.h"
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void work(void) {
    for (int i = 0; i < 300; i++) hot_leaf();
}

static void work_under_lock(void) {
    pthread_mutex_lock(&mutex);
    work();
    pthread_mutex_unlock(&mutex);
}

static void check_child(pid_t child, void (*leave)(int)) {
    work();
    if (child == 0) leave(7);
    CHECK(exit_code_of(child) == 7);
}

static void fork_each_way(void) {
    check_child(fork(), exit);
    check_child(_Fork(), _exit);
    check_child(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), _exit);
}

int main(void) {
    run_hot_pair(fork_each_way, work_under_lock);
    int done[2];
    CHECK(pipe(done) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(daemon(1, 1) == 0);
        run_hot(work_under_lock);
        exit(write(done[1], "!", 1) != 1);
    }
    char byte;
    CHECK(exit_code_of(child) == 0 && close(done[1]) == 0 && read(done[0], &byte, 1) == 1);
    announce("every child finished");
}
