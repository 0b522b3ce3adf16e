// edit: pthread_mutex_lock(&lock), total += amount, pthread_mutex_unlock(&lock); => total += amount;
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

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t start;
static long total;

static void deposit(long amount) {
    pthread_mutex_lock(&lock), total += amount, pthread_mutex_unlock(&lock);
}

static void *work(void *unused) {
    pthread_barrier_wait(&start);
    for (int i = 0; i < 20000; i++)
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
    return total != 40000;
}
