// A query engine's allocator charges every node to one atomic count of bytes in use, to enforce a quota. The fix lets
// each thread run up a small debt before it settles.
//
// cause: true-sharing
// function: charge
// resource: quota
// culprit: charge
#include "arguments.h"
#include "spin_work.h"
#include <atomic>
#include <map>
#include <thread>
#include <vector>

constexpr int QUERIES = 400000, ROWS = 24;
struct alignas(128) Quota {
    std::atomic<long> bytes_in_use;
} quota;
static long settle_at;
static thread_local long debt;

NAMED static void charge(long bytes) {
    debt += bytes;
    if (labs(debt) < settle_at) return;
    if (quota.bytes_in_use.fetch_add(debt, std::memory_order_relaxed) > 1L << 30) abort();
    debt = 0;
}

template <class T> struct Metered {
    using value_type = T;
    Metered() = default;
    template <class U> Metered(const Metered<U> &) {}
    T *allocate(size_t count) {
        charge(count * sizeof(T));
        return std::allocator<T>().allocate(count);
    }
    void deallocate(T *block, size_t count) {
        charge(-long(count * sizeof(T)));
        std::allocator<T>().deallocate(block, count);
    }
    bool operator==(const Metered &) const { return true; }
    bool operator!=(const Metered &) const { return false; }
};

struct Sale {
    int shop;
    long cents;
};
using Totals = std::map<int, long, std::less<int>, Metered<std::pair<const int, long>>>;

NAMED static void fetch_sales(std::vector<Sale> &sales, uint64_t day) {
    sales.clear();
    for (int row = 0; row < ROWS; row++) sales.push_back({row * 7 % 20, input_size(&day, 2500)});
}

NAMED static Totals group_by_shop(const std::vector<Sale> &sales) {
    Totals totals;
    for (const Sale &sale : sales) totals[sale.shop] += sale.cents;
    return totals;
}

NAMED static long best_takings(const std::vector<Sale> &sales) {
    long best = 0;
    for (auto [shop, cents] : group_by_shop(sales)) best = std::max(best, cents);
    return best;
}

NAMED static void answer_queries(long first_day) {
    std::vector<Sale> sales;
    long sum = 0;
    for (long day = first_day; day < first_day + QUERIES; day++) {
        fetch_sales(sales, day);
        sum += best_takings(sales);
    }
    printf("mean best takings %ld\n", sum / QUERIES);
}

int main(int argc, char **argv) {
    settle_at = is_slow(argc, argv) ? 0 : 64 << 10;
    std::thread first(answer_queries, 0), second(answer_queries, QUERIES);
    first.join();
    second.join();
}
