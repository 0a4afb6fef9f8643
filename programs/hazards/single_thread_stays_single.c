// A program with one thread has one task and no children, so it may enter a new user namespace.
//
// needs.user_namespace: unshare --user true
// build.user_namespace: -DUNSHARE
#include "announce.h"
#include "run_hot.h"
#include <dirent.h>

int main(void) {
    WHILE_HOT hot_leaf();
    int tasks = 0;
    DIR *directory = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(directory));) tasks += entry->d_name[0] != '.';
    CHECK(tasks == 1);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
#ifdef UNSHARE
    CHECK(unshare(CLONE_NEWUSER) == 0);
    run_hot(hot_leaf);
#endif
    announce("one task");
}
