// A hot function finds its caller in its return address and in backtrace().
#include "announce.h"
#include "run_hot.h"
#include <execinfo.h>

extern char __start_callers[], __stop_callers[];

static bool is_in_caller(void *address) {
    return (char *)address >= __start_callers && (char *)address < __stop_callers;
}

NAMED static void look_up(void) {
    void *frames[4];
    spin_work(1, 10000);
    CHECK(is_in_caller(__builtin_return_address(0)));
    CHECK(backtrace(frames, 4) >= 3 && is_in_caller(frames[1]));
}

NAMED __attribute__((section("callers"))) static void caller(void) {
    look_up();
    spin_work(1, 5000);
}

int main(void) {
    run_hot(caller);
    announce("return addresses point into the caller");
}
