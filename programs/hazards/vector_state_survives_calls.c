// Floating-point and vector arguments and results, the rounding mode and errno pass through hot functions unchanged,
// on old threads and in the very first call of new ones.
//
// needs.avx2: grep -qw avx2 /proc/cpuinfo
// build.avx2: -mavx2 -DVECTOR_BYTES=32
// needs.avx512: grep -qw avx512f /proc/cpuinfo
// build.avx512: -mavx512f -DVECTOR_BYTES=64
#include "announce.h"
#include "run_hot.h"
#include <xmmintrin.h>

#ifndef VECTOR_BYTES
#define VECTOR_BYTES 16
#endif
typedef double vector __attribute__((vector_size(VECTOR_BYTES)));
enum { LANES = VECTOR_BYTES / sizeof(double) };

NAMED static vector add_vectors(vector a, vector b, vector c, vector d, vector e, vector f, vector g, vector h) {
    spin_work(1, 100);
    return a + b + c + d + e + f + g + h;
}

NAMED static double scale(double value, float factor) {
    spin_work(1, 100);
    return value * factor;
}

NAMED static _Complex long double pair_up(long double real, long double imaginary) {
    spin_work(1, 100);
    return __builtin_complex(real, imaginary);
}

static void *call_each(void *unused) {
    vector v;
    for (int lane = 0; lane < LANES; lane++) v[lane] = lane + 0.5;
    errno = EDOM;
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    vector sum = add_vectors(v, v * 2, v * 4, v * 8, v * 16, v * 32, v * 64, v * 128);
    for (int lane = 0; lane < LANES; lane++) CHECK(sum[lane] == (lane + 0.5) * 255);
    CHECK(scale(1.25, 3) == 3.75);
    CHECK(pair_up(0.1L, 0.3L) == __builtin_complex(0.1L, 0.3L));
    CHECK(errno == EDOM && _MM_GET_ROUNDING_MODE() == _MM_ROUND_UP);
    return unused;
}

static void call_here_and_on_a_new_thread(void) {
    for (int i = 0; i < 5000; i++) call_each(NULL);
    run_threads(1, call_each);
}

int main(void) {
    run_hot(call_here_and_on_a_new_thread);
    announce("every bit survived");
}
