// Each thread passes one marker again and again: `markers THREADS PASSES event|span|clocks|nothing`. With -DFXT the
// event is FxT's, and with `off` its key is masked. `clocks` reads the cycle counter twice, which is a span's floor.
//
// build.fxt: -DFXT -lfxt
// needs.fxt: test -e /usr/include/fxt/fut.h

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

#ifdef FXT
#define CONFIG_FUT
#include <fxt/fut.h>
#define EVENT(a, b) FUT_PROBE2(FUT_KEYMASK0, 0x5001, a, b)
#else
#include <contend.h>
#define EVENT(a, b) CONTEND_EVENT("pass", a, b)
#endif

static long passes;

static void *work(void *kind) {
    const long count = passes;
    if (!strcmp(kind, "clocks")) {
        for (long pass = 0; pass < count; pass++) __asm__ volatile("" : : "r"(__rdtsc()), "r"(__rdtsc()));
    } else if (!strcmp(kind, "nothing")) {
        for (long pass = 0; pass < count; pass++) __asm__ volatile("");
#ifndef FXT
    } else if (!strcmp(kind, "span")) {
        for (long pass = 0; pass < count; pass++) {
            CONTEND_SPAN("span");
        }
#endif
    } else {
        // A count, and a size that follows no pattern.
        for (long pass = 0; pass < count; pass++) {
            EVENT(pass, (unsigned)pass * 2654435761u * (unsigned)pass >> 20);
            __asm__ volatile("" : : : "memory");
        }
    }
    return 0;
}

int main(int count, char **words) {
    if (count != 4) return 2;
    passes = atof(words[2]);
#ifdef FXT
    fut_set_filename("fxt.trace");
    enable_fut_flush();
    fut_setup(64 << 20, strcmp(words[3], "off") ? FUT_KEYMASKALL : 0, 0);
#endif
    pthread_t threads[64];
    for (int index = 0; index < atoi(words[1]); index++) pthread_create(&threads[index], 0, work, words[3]);
    for (int index = 0; index < atoi(words[1]); index++) pthread_join(threads[index], 0);
#ifdef FXT
    fut_endup("fxt.trace");
    fut_done();
#endif
}
