// Requests that begin in one process and end in another, which is busy elsewhere for 5 ms before every tenth.
#include "check.h"
#include <contend.h>
#include <sys/wait.h>

enum { REQUESTS = 100 };

int main(void) {
    int there[2], back[2];
    CHECK(pipe(there) == 0 && pipe(back) == 0);
    if (fork() == 0) {
        close(there[1]);
        for (long id; read(there[0], &id, sizeof id) == sizeof id;) {
            if (id % 10 == 0) usleep(5000);
            CONTEND_REQUEST_RESUME("job", id);
            CONTEND_REQUEST_END("job", id);
            CHECK(write(back[1], &id, sizeof id) == sizeof id);
        }
        _exit(0);
    }
    for (long id = 1, answer; id <= REQUESTS; id++) {
        CONTEND_REQUEST_BEGIN("job", id);
        CONTEND_REQUEST_PAUSE("job", id);
        CHECK(write(there[1], &id, sizeof id) == sizeof id && read(back[0], &answer, sizeof answer) == sizeof answer);
    }
    close(there[1]);
    wait(NULL);
}
