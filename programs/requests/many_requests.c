// Usage: many_requests COUNT. Requests of about a microsecond, each marked and each a call of `handle`. One in a
// thousand has a hundred times the work.
#include "spin_work.h"
#include <contend.h>
#include <stdlib.h>

NAMED static void handle(long id) { spin_work(id, id % 1000 ? 1000 : 100000); }

int main(int argc, char **argv) {
    for (long id = 1, count = argc > 1 ? atol(argv[1]) : 0; id <= count; id++) {
        CONTEND_REQUEST_BEGIN("get", id);
        handle(id);
        CONTEND_REQUEST_END("get", id);
    }
}
