// An assertion that is always evaluated and names errno.
#pragma once
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK(condition)                                                                          \
    do {                                                                                          \
        if (!(condition)) {                                                                       \
            fprintf(stderr, "%s:%d: %s failed, errno %d\n", __FILE__, __LINE__, #condition, errno); \
            _exit(99);                                                                            \
        }                                                                                         \
    } while (0)
