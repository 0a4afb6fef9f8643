// Threads are cancelled at an arbitrary instruction of a hot function, and the destructor above it still runs.
#include "announce.h"
#include "run_hot.h"
#include <atomic>

static std::atomic<bool> started, destroyed;

struct Flagged {
    ~Flagged() { destroyed = true; }
};

NAMED static void short_step() { spin_work(1, 100); }

NAMED static void spin_until_cancelled() {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    started = true;
    for (;;) short_step();
}

static void *victim(void *) {
    Flagged flagged;
    // The compiler drops the cleanup of a call that it knows cannot throw.
    void (*volatile spin)() = spin_until_cancelled;
    spin();
    return nullptr;
}

static void cancel_a_thread() {
    started = destroyed = false;
    pthread_t thread = start_thread(victim, 0);
    while (!started) sched_yield();
    for (int i = 0; i < 5000; i++) short_step();
    void *result;
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED && destroyed);
}

int main() {
    WHILE_HOT cancel_a_thread();
    announce("every cancelled thread unwound");
}
