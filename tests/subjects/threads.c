// Each thread is a stream, also one that leaves by pthread_exit with all signals blocked.
// has: [0.1.1] ... sum exit return=210
// has: [0.1.2] ... sum exit return=465
// has: [0.1.2] ... tidy entry
// ignore: [0.1] 1
#include <pthread.h>
#include <signal.h>

static long sum(long limit) {
    long total = 0;
    for (long i = 1; i <= limit; i++)
        total += i;
    return total;
}

static void tidy(void *unused) {}

static void *worker(void *limit) {
    static sigset_t all = {{~0ul}};
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_cleanup_push(tidy, NULL);
    pthread_exit((void *)sum((long)limit));
    pthread_cleanup_pop(0);
}

int main(void) {
    static pthread_t first, second;
    pthread_create(&first, NULL, worker, (void *)20);
    pthread_create(&second, NULL, worker, (void *)30);
    pthread_join(first, NULL);
    return pthread_join(second, NULL);
}
