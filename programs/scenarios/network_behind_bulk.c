// Small requests share a connection with an upload, which the server stores slowly. The fix is a connection each.
//
// cause: network
// function: ask_for_quote
// resource: 127.0.0.1
// culprit: upload_archive | serve_connection
#include "arguments.h"
#include "loopback.h"
#include "run_threads.h"
#include "spin_work.h"

enum { FRAME = 32 << 10, REQUEST = '?' };
static struct connection quotes, uploads;

// The archive is all zeros, so a request stands out without framing, which would need a lock.
NAMED static void *serve_connection(void *descriptor) {
    char frame[FRAME];
    for (ssize_t size; (size = recv((long)descriptor, frame, FRAME, 0)) > 0;) {
        if (memchr(frame, REQUEST, size)) CHECK(send((long)descriptor, "!", 1, 0) == 1);
        if (size > 1) usleep(size / 32);
    }
    return NULL;
}

NAMED static void ask_for_quote(void) {
    char byte = REQUEST;
    CHECK(send(quotes.client, &byte, 1, 0) == 1 && recv(quotes.client, &byte, 1, 0) == 1);
}

static void *trade(void *index) {
    for (int i = 0; i < 700; i++) {
        ask_for_quote();
        spin_work(i, 600000);
    }
    return index;
}

NAMED static void *upload_archive(void *index) {
    static char frame[FRAME];
    for (int i = 0; i < 420; i++) CHECK(send(uploads.client, frame, FRAME, 0) == FRAME);
    return index;
}

int main(int argc, char **argv) {
    bool slow = is_slow(argc, argv);
    quotes = open_connection();
    uploads = slow ? quotes : open_connection();
    send_without_delay(quotes.client);
    send_without_delay(quotes.server);
    CHECK(setsockopt(uploads.client, SOL_SOCKET, SO_SNDBUF, &(int){4 * FRAME}, sizeof(int)) == 0);
    pthread_t servers[2] = {start_thread(serve_connection, quotes.server)};
    if (!slow) servers[1] = start_thread(serve_connection, uploads.server);
    run_pair(trade, upload_archive);
    shutdown(quotes.client, SHUT_WR);
    shutdown(uploads.client, SHUT_WR);
    for (int i = 0; i < (slow ? 1 : 2); i++) pthread_join(servers[i], NULL);
}
