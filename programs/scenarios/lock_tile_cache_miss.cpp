// A map server's LRU cache renders a missing tile before it lets go of its mutex, so hits queue behind misses. The fix
// renders with the mutex released.
//
// cause: lock
// function: TileCache::get
// resource: open_cache
// culprit: render_tile | TileCache::get
#include "arguments.h"
#include "spin_work.h"
#include <cmath>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <random>
#include <unordered_map>
#include <vector>

using Tile = std::shared_ptr<const std::vector<uint8_t>>;
constexpr int SIDE = 96, CAPACITY = 256, VIEWS = 850;
static bool slow;

NAMED static Tile render_tile(int key) {
    std::vector<uint8_t> pixels(SIDE * SIDE);
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            pixels[y * SIDE + x] = 128 + 127 * std::sin(x * y * 0.003 + key) * std::cos((x + y) * 0.05 - key);
    return std::make_shared<const std::vector<uint8_t>>(std::move(pixels));
}

class TileCache {
    std::list<std::pair<int, Tile>> recent;
    std::unordered_map<int, decltype(recent)::iterator> places;
    std::mutex mutex;

  public:
    NAMED Tile get(int key) {
        std::unique_lock guard(mutex);
        if (auto place = places.find(key); place != places.end()) {
            recent.splice(recent.begin(), recent, place->second);
            return recent.front().second;
        }
        if (!slow) guard.unlock();
        Tile tile = render_tile(key);
        if (!slow) guard.lock();
        // Another thread may have rendered the same tile meanwhile.
        if (places.count(key)) return tile;
        places[key] = recent.emplace(recent.begin(), key, tile);
        if (recent.size() > CAPACITY) {
            places.erase(recent.back().first);
            recent.pop_back();
        }
        return tile;
    }
};

NAMED static std::unique_ptr<TileCache> open_cache() { return std::make_unique<TileCache>(); }

NAMED static long encoded_size(const std::vector<uint8_t> &pixels) {
    long runs = 1;
    for (size_t i = 1; i < pixels.size(); i++) runs += pixels[i] / 8 != pixels[i - 1] / 8;
    return 2 * runs;
}

NAMED static long send_view(TileCache &cache, int corner) {
    long bytes = 0;
    for (int offset : {0, 1, 32, 33}) bytes += encoded_size(*cache.get(corner + offset));
    return bytes;
}

NAMED static long serve_client(TileCache *cache, int client) {
    std::mt19937 random(client);
    long bytes = 0;
    for (int view = 0; view < VIEWS; view++) bytes += send_view(*cache, random() % 600);
    return bytes;
}

int main(int argc, char **argv) {
    slow = is_slow(argc, argv);
    auto cache = open_cache();
    auto first = std::async(std::launch::async, serve_client, cache.get(), 1);
    auto second = std::async(std::launch::async, serve_client, cache.get(), 2);
    printf("%ld bytes sent\n", first.get() + second.get());
}
