// The program starts with the signal dispositions and mask, and the descriptors, of the shell that ran it.
//
// launcher.ignoring: trap '' INT PIPE HUP; exec "$@"
#include "announce.h"
#include <fcntl.h>
#include <signal.h>

int main(void) {
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        if (action.sa_handler != SIG_DFL) printf("%d is not at its default\n", number);
        if (sigismember(&blocked, number)) printf("%d is blocked\n", number);
    }
    printf("the first free descriptor is %d\n", open("/dev/null", O_RDONLY));
    announce("that is all");
}
