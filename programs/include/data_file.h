// Files of real blocks in the working directory, for direct I/O.
#pragma once
#include "check.h"
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

static inline char *aligned_buffer(size_t size) {
    char *buffer = aligned_alloc(4096, size);
    CHECK(buffer);
    return memset(buffer, 'x', size);
}

static inline int create_data_file(const char *name, size_t size, int flags) {
    int file = open(name, O_RDWR | O_CREAT | O_TRUNC | flags, 0600);
    char *contents = aligned_buffer(size);
    CHECK(file >= 0 && write(file, contents, size) == (ssize_t)size);
    free(contents);
    return file;
}
