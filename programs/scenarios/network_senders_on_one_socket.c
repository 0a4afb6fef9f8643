// Both threads publish through one socket, and the kernel takes them one at a time. The fix is a socket each.
//
// cause: network
// function: publish_metric
// resource: 127.0.0.1
// culprit: publish_metric
#include "arguments.h"
#include "loopback.h"
#include "run_threads.h"
#include "spin_work.h"

static struct connection connections[2];

NAMED static void publish_metric(int socket) {
    static const char metric[64] = "requests 1";
    CHECK(send(socket, metric, sizeof metric, MSG_MORE) == sizeof metric);
}

static void *publisher(void *index) {
    struct connection connection = connections[(long)index];
    for (int batch = 0; batch < 1200; batch++) {
        for (int i = 0; i < 500; i++) publish_metric(connection.client);
        // The senders discard what has arrived, since a reading thread would compete with them for a CPU.
        static char discarded[1 << 20];
        recv(connection.server, discarded, sizeof discarded, MSG_TRUNC | MSG_DONTWAIT);
    }
    return NULL;
}

int main(int argc, char **argv) {
    connections[0] = open_connection();
    connections[1] = is_slow(argc, argv) ? connections[0] : open_connection();
    run_threads(2, publisher);
}
