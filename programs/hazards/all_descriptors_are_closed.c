// The program closes every descriptor it did not open, and reuses the numbers. Its files hold only its own bytes.
#include "announce.h"
#include "run_hot.h"
#include <fcntl.h>

enum { FILES = 100 };

int main(void) {
    run_hot(hot_leaf);
    closefrom(3);
    for (int file = 3; file < 3 + FILES; file++) {
        char name[16];
        snprintf(name, sizeof name, "%d", file);
        CHECK(open(name, O_RDWR | O_CREAT, 0600) == file && write(file, &file, sizeof file) == sizeof file);
    }
    run_hot(hot_leaf);
    for (int file = 3; file < 3 + FILES; file++) {
        int contents[2];
        CHECK(pread(file, contents, sizeof contents, 0) == sizeof file && contents[0] == file);
    }
    announce("the files hold only their own bytes");
}
