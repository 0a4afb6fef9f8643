// A hot function starts children that share its stack: vfork with a good and a bad exec, posix_spawn, system and popen.
#include "announce.h"
#include "run_hot.h"
#include "wait_for_child.h"
#include <spawn.h>
#include <stdlib.h>

NAMED static int run_by_vfork(const char *path) {
    spin_work(1, 1000000);
    pid_t child = vfork();
    if (child == 0) {
        hot_leaf();
        execl(path, path, NULL);
        _exit(errno);
    }
    return exit_code_of(child);
}

NAMED static void start_children(void) {
    spin_work(1, 1000000);
    CHECK(run_by_vfork("/bin/true") == 0 && run_by_vfork("./missing") == ENOENT);
    pid_t child;
    char *arguments[] = {"false", NULL};
    CHECK(posix_spawnp(&child, "false", NULL, NULL, arguments, environ) == 0 && exit_code_of(child) == 1);
    CHECK(posix_spawn(&child, "./missing", NULL, NULL, arguments, environ) == ENOENT);
    CHECK(system("exit 3") == 3 << 8);
    FILE *output = popen("echo x", "r");
    CHECK(output && fgetc(output) == 'x' && pclose(output) == 0);
}

int main(void) {
    run_hot_pair(start_children, hot_leaf);
    announce("every child ended as it should");
}
