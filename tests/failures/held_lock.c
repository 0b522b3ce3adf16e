// edit: amount < 0 => amount <= 0
//
// flags: -pthread
// options: --timeout 1
// symptom: deadlock
// step: thread 1 takes a lock
// step: `*(int *)amount <= 0` is true
// step: pthread_mutex_unlock is not called
// step: the main thread waits for a lock that thread 1 holds
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int total;

static void *add(void *amount) {
    pthread_mutex_lock(&lock);
    if (*(int *)amount < 0)
        return 0;
    total += *(int *)amount;
    pthread_mutex_unlock(&lock);
    return 0;
}

int main(void) {
    int none = 0, two = 2;
    pthread_t thread;
    pthread_create(&thread, 0, add, &none);
    pthread_join(thread, 0);
    add(&two);
}
