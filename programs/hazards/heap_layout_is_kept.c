// Objects lie where they would without Contend. A shift of a few bytes can make false sharing come or go.
//
// build: -fno-builtin
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    uintptr_t offsets[4];
    for (int i = 0; i < 4; i++) offsets[i] = (uintptr_t)malloc(24 << 2 * i) % 4096;
    for (int i = 0; i < 4; i++) printf("%zu\n", offsets[i]);
}
