// edit: worker.join(); => worker.detach();
//
// only: gcc
// flags: -pthread
// options: --flaky
// symptom: status
// step: thread::join is not called
// step: thread 1 writes answer
// step: data race: the main thread reads answer
// step: exited with status 1
#include <thread>
#include <unistd.h>

static int answer;

static void compute() {
    usleep(getpid() % 2 ? 0 : 20000);
    answer = 42;
}

int main() {
    std::thread worker(compute);
    usleep(5000);
    worker.join();
    return answer != 42;
}
