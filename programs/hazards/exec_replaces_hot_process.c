// A hot process executes itself from a thread other than main, then through env -i, and runs hot each time.
#include "announce.h"
#include "run_hot.h"
#include <stdlib.h>
#include <string.h>

static void *exec_self(void *path) {
    execl(path, path, "second", NULL);
    abort();
}

int main(int argc, char **argv) {
    run_hot(hot_leaf);
    announce(argc > 1 ? argv[1] : "first");
    if (argc == 1) {
        start_thread(exec_self, (long)argv[0]);
        for (;;) hot_leaf();
    }
    if (!strcmp(argv[1], "second")) execlp("env", "env", "-i", argv[0], "third", NULL);
    CHECK(!getenv("PATH"));
}
