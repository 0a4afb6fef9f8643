// TCP connections over the loopback interface, on ports that the kernel picks.
#pragma once
#include "check.h"
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

struct connection {
    int client, server;
};

static inline struct sockaddr_in loopback_address(int port) {
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static inline int listen_on_loopback(int *port) {
    struct sockaddr_in address = loopback_address(0);
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 4) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    *port = ntohs(address.sin_port);
    return listener;
}

static inline int connect_to_loopback(int port) {
    struct sockaddr_in address = loopback_address(port);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(client, (struct sockaddr *)&address, sizeof address) == 0);
    return client;
}

static inline struct connection open_connection(void) {
    int port, listener = listen_on_loopback(&port), client = connect_to_loopback(port);
    int server = accept(listener, NULL, NULL);
    CHECK(server >= 0);
    close(listener);
    return (struct connection){client, server};
}

static inline void send_without_delay(int socket) {
    CHECK(setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
}
