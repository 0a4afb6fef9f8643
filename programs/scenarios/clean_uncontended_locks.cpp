// Each thread takes locks millions of times, but only its own.
//
// cause: none
#include "spin_work.h"
#include <mutex>
#include <shared_mutex>
#include <thread>

struct alignas(128) Session {
    std::mutex mutex;
    std::shared_mutex settings_mutex;
    uint64_t state = 1;

    NAMED void advance() {
        std::shared_lock<std::shared_mutex> settings(settings_mutex);
        std::lock_guard<std::mutex> guard(mutex);
        state = spin_work(state, 60);
    }
};

static void run_session() {
    Session session;
    for (int i = 0; i < 8000000; i++) session.advance();
}

int main() {
    std::thread first(run_session), second(run_session);
    first.join();
    second.join();
}
