// edit: amount > 0 => amount > 1
//
// flags: -fsanitize=thread -pthread
// symptom: sanitizer
// says: ThreadSanitizer reports: data race
// says: Previous write of size 4
// step: is_shared becomes 0
// step: pthread_mutex_lock is not called
// step: data race
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int total;

static void *add(void *amount) {
    int is_shared = *(int *)amount > 0;
    if (is_shared)
        pthread_mutex_lock(&lock);
    total += *(int *)amount;
    if (is_shared)
        pthread_mutex_unlock(&lock);
    return 0;
}

int main(void) {
    pthread_t threads[2];
    int one = 1;
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], 0, add, &one);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], 0);
}
