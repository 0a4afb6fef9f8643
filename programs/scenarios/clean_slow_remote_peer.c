// Two clients wait for a server in another process, which takes its time whatever they do.
//
// cause: none
// neighbour: serve
#include "loopback.h"
#include "run_threads.h"
#include "spin_work.h"
#include <stdlib.h>
#include <string.h>

static int port;

static void *answer_slowly(void *descriptor) {
    for (char byte; recv((long)descriptor, &byte, 1, 0) == 1;) {
        usleep(2000);
        send((long)descriptor, &byte, 1, MSG_NOSIGNAL);
    }
    return NULL;
}

static void serve(void) {
    int listener = listen_on_loopback(&port);
    alarm(60);
    printf("%d\n", port);
    fflush(stdout);
    for (;;) start_thread(answer_slowly, accept(listener, NULL, NULL));
}

NAMED static void call_server(int socket) {
    char byte = '?';
    CHECK(send(socket, &byte, 1, 0) == 1 && recv(socket, &byte, 1, 0) == 1);
}

static void *client(void *index) {
    int socket = connect_to_loopback(port);
    for (int call = 0; call < 300; call++) {
        call_server(socket);
        spin_work(call, 200000);
    }
    return index;
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "serve")) serve();
    CHECK(getenv("NEIGHBOUR"));
    port = atoi(getenv("NEIGHBOUR"));
    run_threads(2, client);
}
