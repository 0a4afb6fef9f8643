// Two children run hot at once, each as process 1 of its own PID and mount namespace.
//
// needs: unshare --map-root-user --pid --fork --mount-proc true
// wrapper: alone='unshare --map-root-user --pid --fork --mount-proc'; $alone "$@" & $alone "$@" && wait $!
#include "announce.h"
#include "run_hot.h"

int main(void) {
    CHECK(getpid() == 1);
    run_hot(hot_leaf);
    usleep(20000);
    announce("process 1 finished");
}
