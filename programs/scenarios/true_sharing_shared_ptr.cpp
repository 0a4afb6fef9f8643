// Every request copies a shared_ptr to the one configuration. The fix is a configuration each.
//
// cause: true-sharing
// function: handle_requests
// resource: load_config
// culprit: handle_requests
#include "arguments.h"
#include "spin_work.h"
#include <memory>
#include <thread>

struct alignas(128) Config {
    long effort = 8;
};

NAMED static std::shared_ptr<Config> load_config() { return std::make_shared<Config>(); }

NAMED __attribute__((flatten)) static void handle_requests(const std::shared_ptr<Config> &current) {
    for (int request = 0; request < 500; request++) {
        std::shared_ptr<Config> config = current;
        spin_work(request, config->effort);
    }
}

static void serve(std::shared_ptr<Config> config) {
    for (int batch = 0; batch < 55000; batch++) handle_requests(config);
}

int main(int argc, char **argv) {
    auto config = load_config();
    auto other = is_slow(argc, argv) ? config : load_config();
    std::thread first(serve, config), second(serve, other);
    first.join();
    second.join();
}
