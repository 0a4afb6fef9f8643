// Usage: kernel_work CALLS ROUNDS PAGES. Known amounts of the kernel's work: that many calls of getppid, wake-ups of
// `sleeper` by the main thread, and fresh pages; then one write to the disk, and 30 ms of running.
#include "run_threads.h"
#include "spin_work.h"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { PAGE = 4096 };
static int there[2], back[2];

static void *sleeper(void *unused) {
    prctl(PR_SET_NAME, "sleeper");
    for (char token; read(there[0], &token, 1) == 1;) CHECK(write(back[1], &token, 1) == 1);
    return unused;
}

int main(int argc, char **argv) {
    CHECK(argc == 4 && pipe(there) == 0 && pipe(back) == 0);
    for (long call = atol(argv[1]); call > 0; call--) syscall(SYS_getppid);

    pthread_t thread = start_thread(sleeper, 0);
    char token = 0;
    for (long round = atol(argv[2]); round > 0; round--) CHECK(write(there[1], &token, 1) == 1 && read(back[0], &token, 1) == 1);
    close(there[1]);
    pthread_join(thread, NULL);

    long pages = atol(argv[3]);
    char *fresh = mmap(NULL, (pages + 1) * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(fresh != MAP_FAILED && madvise(fresh, (pages + 1) * PAGE, MADV_NOHUGEPAGE) == 0);
    for (long page = 0; page < pages; page++) ((volatile char *)fresh)[page * PAGE] = 1;
    printf("%lu\n", (unsigned long)fresh);

    int file = open("written", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    CHECK(file >= 0 && write(file, fresh, PAGE) == PAGE && fsync(file) == 0);
    spin_work(1, 30000000);
}
