// Small direct reads of an index queue behind another thread's huge direct reads. The fix lets that scan use the page
// cache.
//
// cause: disk
// function: read_index_page
// resource: index.dat
// culprit: scan_table
#include "arguments.h"
#include "data_file.h"
#include "run_threads.h"
#include "spin_work.h"

enum { PAGE = 4096, INDEX_PAGES = 256, TABLE_BYTES = 16 << 20 };
static int index_file, table_file;

NAMED static void read_index_page(char *page, long number) {
    CHECK(pread(index_file, page, PAGE, number * PAGE) == PAGE);
}

static void *look_up_keys(void *index) {
    char *page = aligned_buffer(PAGE);
    for (long key = 0; key < 7000; key++) read_index_page(page, key * 37 % INDEX_PAGES);
    return index;
}

NAMED static void *scan_table(void *index) {
    char *rows = aligned_buffer(TABLE_BYTES);
    for (int pass = 0; pass < 150; pass++) CHECK(pread(table_file, rows, TABLE_BYTES, 0) == TABLE_BYTES);
    return index;
}

int main(int argc, char **argv) {
    table_file = create_data_file("table.dat", TABLE_BYTES, is_slow(argc, argv) ? O_DIRECT : 0);
    index_file = create_data_file("index.dat", INDEX_PAGES * PAGE, O_DIRECT);
    run_pair(look_up_keys, scan_table);
    unlink("index.dat");
    unlink("table.dat");
}
