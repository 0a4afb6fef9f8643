// Each frame is split between the caller and a new thread, which gets most of it. The fix splits it evenly.
//
// cause: imbalance
// function: render_frame
// resource: join
// culprit: shade_tiles
#include "arguments.h"
#include "run_threads.h"
#include "spin_work.h"

NAMED static void *shade_tiles(void *count) { return (void *)spin_work(1, (long)count * 500000); }

NAMED static void render_frame(long helper_tiles) {
    pthread_t helper = start_thread(shade_tiles, helper_tiles);
    shade_tiles((void *)(100 - helper_tiles));
    CHECK(pthread_join(helper, NULL) == 0);
}

int main(int argc, char **argv) {
    long helper_tiles = is_slow(argc, argv) ? 85 : 50;
    for (int frame = 0; frame < 18; frame++) render_frame(helper_tiles);
}
