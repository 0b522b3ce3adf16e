// edit: audit(); => pthread_mutex_unlock(&lock), audit(), pthread_mutex_lock(&lock);
//
// only: gcc
// flags: -pthread
// options: --flaky
// symptom: status
// step: reads balance = 100
// step: releases the lock
// step: writes balance = 30
// step: balance ... has written it since this thread read it
// step: exited with status 1
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int balance = 100;

static void audit(void) {
    usleep(getpid() % 3 ? 0 : 20000);
}

static void *withdraw(void *unused) {
    pthread_mutex_lock(&lock);
    if (balance >= 70) {
        audit();
        balance -= 70;
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, 0, withdraw, 0);
    usleep(2000);
    pthread_create(&second, 0, withdraw, 0);
    pthread_join(first, 0);
    pthread_join(second, 0);
    return balance < 0;
}
