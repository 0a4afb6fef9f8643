// A reader feeds an LZW compressor through a short queue. The dictionary runs through the whole stream, so that stage
// cannot be split, and the reader's long waits for room are back-pressure and not interference.
//
// cause: none
#include "spin_work.h"
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>

constexpr size_t BLOCKS = 600, BLOCK_SIZE = 96 << 10, DEPTH = 4, CODES = 4096;

class BlockQueue {
    std::mutex mutex;
    std::condition_variable has_room, has_block;
    std::deque<std::string> blocks;

  public:
    NAMED void push(std::string block) {
        std::unique_lock guard(mutex);
        has_room.wait(guard, [&] { return blocks.size() < DEPTH; });
        blocks.push_back(std::move(block));
        has_block.notify_one();
    }
    NAMED std::string pop() {
        std::unique_lock guard(mutex);
        has_block.wait(guard, [&] { return !blocks.empty(); });
        std::string block = std::move(blocks.front());
        blocks.pop_front();
        guard.unlock();
        has_room.notify_one();
        return block;
    }
};

struct Compressor {
    std::unordered_map<uint32_t, uint32_t> phrases;
    uint32_t prefix = 0;
    long codes_written = 0;

    NAMED void compress(const std::string &block) {
        for (uint8_t byte : block) {
            uint32_t phrase = prefix << 8 | byte;
            if (auto known = phrases.find(phrase); known != phrases.end()) {
                prefix = known->second;
                continue;
            }
            if (phrases.size() + 256 < CODES) phrases.emplace(phrase, phrases.size() + 256);
            codes_written++;
            prefix = byte;
        }
    }
};

NAMED static std::string read_block(uint64_t &state) {
    std::string block;
    block.reserve(BLOCK_SIZE + 100);
    while (block.size() < BLOCK_SIZE) {
        char line[100];
        long item = input_size(&state, 9000), bytes = input_size(&state, 500);
        block.append(line, snprintf(line, sizeof line, "GET /catalogue/items/%ld HTTP/1.1 200 %ld\n", item, bytes));
    }
    return block;
}

int main() {
    BlockQueue queue;
    std::thread reader([&] {
        uint64_t state = 1;
        for (size_t i = 0; i < BLOCKS; i++) queue.push(read_block(state));
    });
    Compressor compressor;
    for (size_t i = 0; i < BLOCKS; i++) compressor.compress(queue.pop());
    reader.join();
    printf("%ld codes\n", compressor.codes_written);
}
