// edit: pthread_mutex_lock(&lock), add(amount), pthread_mutex_unlock(&lock); => add(amount);
//
// only: gcc
// flags: -pthread
// options: --flaky
// symptom: status
// step: pthread_mutex_lock is not called
// step: writes total
// step: data race: ... total
// step: exited with status 1
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t start;
static long total;

// Some runs yield here, so that the race also shows on a busy machine, where the threads share a core.
static void add(long amount) {
    long before = total;
    if (getpid() % 7 < 3)
        sched_yield();
    total = before + amount;
}

static void deposit(long amount) {
    pthread_mutex_lock(&lock), add(amount), pthread_mutex_unlock(&lock);
}

static void *work(void *unused) {
    pthread_barrier_wait(&start);
    for (int i = 0; i < 200; i++)
        deposit(1);
    return unused;
}

int main(void) {
    pthread_t threads[2];
    pthread_barrier_init(&start, 0, 2);
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], 0, work, 0);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], 0);
    return total != 400;
}
