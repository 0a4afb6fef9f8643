// An order book keeps a std::map under a std::mutex. The fix is a book each.
//
// cause: lock
// function: OrderBook::place
// resource: books
// culprit: OrderBook::place
#include "arguments.h"
#include "spin_work.h"
#include <map>
#include <mutex>
#include <thread>

class alignas(128) OrderBook {
    std::map<long, long> volume_at_price;
    std::mutex mutex;

public:
    OrderBook() {
        for (long price = 0; price < 512; price++) volume_at_price[price] = 0;
    }

    NAMED void place(uint64_t order) {
        std::lock_guard<std::mutex> guard(mutex);
        for (int leg = 0; leg < 8; leg++) {
            order = spin_work(order, 200);
            volume_at_price.find(order >> 55)->second++;
        }
    }
};

static OrderBook books[2];

static void trade(OrderBook *book) {
    uint64_t order = 1;
    for (int i = 0; i < 120000; i++) book->place(order = spin_work(order, 300));
}

int main(int argc, char **argv) {
    bool slow = is_slow(argc, argv);
    std::thread first(trade, &books[0]), second(trade, &books[slow ? 0 : 1]);
    first.join();
    second.join();
}
