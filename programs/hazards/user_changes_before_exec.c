// The program gives up root while threads run, carries on, and executes itself as a user who cannot read root's files.
//
// needs: test "$(id -u)" = 0 && setpriv --reuid 65534 true
#include "announce.h"
#include "run_hot.h"

enum { NOBODY = 65534 };

static void drop_root(void) { CHECK(getuid() == NOBODY || (setgid(NOBODY) == 0 && setuid(NOBODY) == 0)); }

int main(int argc, char **argv) {
    run_hot(hot_leaf);
    if (argc == 1) {
        run_hot_pair(drop_root, hot_leaf);
        execl("/proc/self/exe", argv[0], "again", NULL);
    }
    CHECK(argc == 2 && getuid() == NOBODY);
    announce("ran as another user");
}
