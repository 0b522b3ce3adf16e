// edit: &first = source, &second = target => &first = target, &second = source
//
// flags: -pthread
// options: --timeout 2
// symptom: deadlock
// says: look first: main.cpp:18
// says: thread 1 waits for a lock that the main thread holds
// says: the main thread waits for a lock that thread 1 holds
#include <atomic>
#include <mutex>
#include <thread>

static std::mutex source, target;
static std::atomic<int> holders;

static void move(std::mutex &first, std::mutex &second) {
    std::lock_guard<std::mutex> outer(first);
    holders++;
    for (int i = 0; i < 100 && holders < 2; i++)
        std::this_thread::sleep_for(std::chrono::milliseconds(3));
    std::lock_guard<std::mutex> inner(second);
}

int main() {
    std::thread other([] { move(source, target); });
    std::mutex &first = source, &second = target;
    move(first, second);
    other.join();
}
