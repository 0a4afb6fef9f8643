// Reaps a child process.
#pragma once
#include "check.h"
#include <sys/wait.h>

static inline int exit_code_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}
