// A search for the placements of n queens starts wholly on one worker, and its subtrees differ widely in size. Stealing
// from locked deques keeps both workers busy to the end.
//
// cause: none
#include "spin_work.h"
#include <atomic>
#include <cstdio>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

constexpr int SIZE = 15, SPLIT_ROWS = 3;
struct Board {
    int row;
    uint32_t columns, rising, falling;
    uint32_t free_squares() const { return ~(columns | rising | falling) & ((1u << SIZE) - 1); }
    Board with(uint32_t queen) const {
        return {row + 1, columns | queen, (rising | queen) << 1, (falling | queen) >> 1};
    }
};
struct alignas(128) Worker {
    std::mutex mutex;
    std::deque<Board> tasks;
};
static Worker workers[2];
static std::atomic<long> unfinished, solutions;

NAMED static void spawn(Worker &worker, Board board) {
    unfinished++;
    std::lock_guard guard(worker.mutex);
    worker.tasks.push_back(board);
}

// A thief takes the oldest task, which is likely to be the largest.
NAMED static std::optional<Board> take(Worker &worker, bool stealing) {
    std::lock_guard guard(worker.mutex);
    if (worker.tasks.empty()) return {};
    Board board = stealing ? worker.tasks.front() : worker.tasks.back();
    stealing ? worker.tasks.pop_front() : worker.tasks.pop_back();
    return board;
}

NAMED static long count_placements(Board board) {
    if (board.row == SIZE) return 1;
    long count = 0;
    for (uint32_t free = board.free_squares(); free; free &= free - 1)
        count += count_placements(board.with(free & -free));
    return count;
}

NAMED static void run_task(Worker &worker, Board board) {
    if (board.row >= SPLIT_ROWS) solutions += count_placements(board);
    else
        for (uint32_t free = board.free_squares(); free; free &= free - 1) spawn(worker, board.with(free & -free));
    unfinished--;
}

NAMED static void work(int index) {
    while (unfinished) {
        auto board = take(workers[index], false);
        if (!board) board = take(workers[1 - index], true);
        if (board) run_task(workers[index], *board);
        else std::this_thread::yield();
    }
}

int main() {
    spawn(workers[0], Board{});
    std::thread thief(work, 1);
    work(0);
    thief.join();
    printf("%ld placements\n", solutions.load());
}
