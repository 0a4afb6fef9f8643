// A parallel sort splits each batch at the middle of the key range, but most keys are small, so the caller soon waits
// for the future of the low part. The fix splits at the median of a sample.
//
// cause: imbalance
// function: sort_batch
// resource: future | join | sort_batch
// culprit: sort_partition
#include "arguments.h"
#include "spin_work.h"
#include <algorithm>
#include <future>
#include <vector>

constexpr int BATCHES = 70, ROWS = 200000;
constexpr uint32_t CUSTOMERS = 1u << 31;
struct Visit {
    uint32_t customer, seconds;
};
using Batch = std::vector<Visit>;
static bool slow;

NAMED static void load_batch(Batch &batch, uint64_t state) {
    for (Visit &visit : batch) {
        state = spin_work(state, 1);
        // Early customers come back most often.
        visit = {uint32_t(state >> 33) >> (state >> 28 & 7), uint32_t(state >> 20 & 255)};
    }
}

NAMED static uint32_t choose_splitter(const Batch &batch) {
    if (slow) return CUSTOMERS / 2;
    std::vector<uint32_t> sample;
    for (size_t i = 0; i < batch.size(); i += 64) sample.push_back(batch[i].customer);
    std::nth_element(sample.begin(), sample.begin() + sample.size() / 2, sample.end());
    return sample[sample.size() / 2];
}

// Without branches, so that it costs the same wherever the splitter lies.
NAMED static Visit *split_batch(Batch &batch, uint32_t splitter) {
    Visit *border = batch.data();
    for (Visit &visit : batch) {
        bool low = visit.customer < splitter;
        std::swap(visit, *border);
        border += low;
    }
    return border;
}

NAMED static void sort_partition(Visit *begin, Visit *end) {
    std::sort(begin, end, [](const Visit &a, const Visit &b) { return a.customer < b.customer; });
}

NAMED static void sort_batch(Batch &batch) {
    Visit *border = split_batch(batch, choose_splitter(batch));
    auto low_part = std::async(std::launch::async, sort_partition, batch.data(), border);
    sort_partition(border, batch.data() + batch.size());
    low_part.get();
}

NAMED static long count_returns(const Batch &batch) {
    long returns = 0;
    for (size_t i = 1; i < batch.size(); i++) returns += batch[i].customer == batch[i - 1].customer;
    return returns;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    Batch batch(ROWS);
    long returns = 0;
    for (int number = 0; number < BATCHES; number++) {
        load_batch(batch, number);
        sort_batch(batch);
        returns += count_returns(batch);
    }
    printf("%ld return visits\n", returns);
}
