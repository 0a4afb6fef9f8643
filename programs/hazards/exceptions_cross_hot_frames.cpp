// An exception passes three frames with destructors, is rethrown on the way, and is caught.
//
// build.unoptimised: -O0
// build.static_runtime: -static-libstdc++ -static-libgcc
// library.from_library: libthrower.so
// build.from_library: -DIMPORTED -lthrower -Wl,-rpath,$ORIGIN
#include "announce.h"
#include "run_hot.h"
#include <stdexcept>

void fail();

#ifndef IMPORTED
NAMED void fail() {
    spin_work(1, 5000);
    throw std::runtime_error("planned");
}
#endif

#ifndef LIBRARY
struct Counted {
    int &destroyed;
    ~Counted() { destroyed++; }
};

NAMED static void inner(int &destroyed) {
    Counted counted{destroyed};
    spin_work(1, 5000);
    fail();
}

NAMED static void middle(int &destroyed) try {
    Counted counted{destroyed};
    spin_work(1, 5000);
    inner(destroyed);
} catch (...) {
    throw;
}

NAMED static void outer(int &destroyed) {
    Counted counted{destroyed};
    spin_work(1, 5000);
    middle(destroyed);
}

static void throw_and_catch() {
    int destroyed = 0;
    try {
        outer(destroyed);
        CHECK(false);
    } catch (const std::runtime_error &error) {
        CHECK(destroyed == 3 && error.what() == std::string("planned"));
    }
}

int main() {
    run_hot(throw_and_catch);
    announce("every exception was caught");
}
#endif
