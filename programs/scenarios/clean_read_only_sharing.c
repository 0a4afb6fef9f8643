// Both threads read the same few cache lines all the time, and nobody writes them.
//
// cause: none
#include "run_threads.h"
#include "spin_work.h"

static uint32_t crc_table[256];

NAMED static uint32_t checksum_block(uint32_t crc) {
    for (uint32_t byte = 0; byte < 4096; byte++) crc = crc_table[(crc ^ byte) & 255] ^ crc >> 8;
    return crc;
}

static void *worker(void *index) {
    uint32_t crc = (long)index;
    for (int block = 0; block < 90000; block++) crc = checksum_block(crc);
    return NULL;
}

int main(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        crc_table[byte] = byte;
        for (int bit = 0; bit < 8; bit++) crc_table[byte] = crc_table[byte] >> 1 ^ (crc_table[byte] & 1) * 0xedb88320;
    }
    run_threads(2, worker);
}
