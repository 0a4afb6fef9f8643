// Prints its arguments, name, file and environment as it starts in each way: directly, through a script, by descriptor.
//
// env: LD_BIND_NOW=1
// env: MALLOC_ARENA_MAX=2
// build.static_and_movable: -static-pie
// wrapper: printf '#! %s  one  word \n' "$1" >inner; echo '#!./inner' >outer; chmod +x inner outer; exec ./outer last
#include "announce.h"
#include "check.h"
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>

int main(int argc, char **argv) {
    char name[16], path[4096] = "", line[4096];
    CHECK(prctl(PR_GET_NAME, name) == 0 && readlink("/proc/self/exe", path, sizeof path - 1) > 0);
    struct stat by_link, by_path;
    CHECK(stat("/proc/self/exe", &by_link) == 0 && stat(path, &by_path) == 0 && by_link.st_ino == by_path.st_ino);
    int listed = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    CHECK(read(listed, line, sizeof line) > 0 && !strcmp(line, argv[0]));
    printf("%s as %s, first descriptor %d\n", path, (char *)getauxval(AT_EXECFN), listed);
    for (int i = 0; i < argc; i++) printf("[%s]", argv[i]);
    for (char **entry = environ; *entry; entry++)
        if (argc < 3 || strstr(*entry, "CONTEND_T") || strstr(*entry, "CONTEND_F")) puts(*entry);
    if (argc < 3) return 0;
    printf("%s %s %s\n", name, getenv("LD_BIND_NOW"), getenv("MALLOC_ARENA_MAX"));
    fflush(stdout);
    CHECK(execl("./missing", "", NULL) == -1 && errno == ENOENT && execl(".", "", NULL) == -1 && errno == EACCES);
    fexecve(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), (char *[]){"again", NULL}, (char *[]){"Z=1", "LD_X=", "A", NULL});
    return 1;
}
