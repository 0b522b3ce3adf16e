/* Threads, a forked child, and a child that runs this program again. */
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static long sum(long limit) {
    long total = 0;
    for (long i = 1; i <= limit; i++)
        total += i;
    return total;
}

static void *worker(void *limit) {
    return (void *)sum((long)limit);
}

int main(int argc, char **argv) {
    if (argc > 1)
        return sum(2) != 3;
    static pthread_t first, second;
    pthread_create(&first, NULL, worker, (void *)20);
    pthread_create(&second, NULL, worker, (void *)30);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    if (fork() == 0)
        _exit(sum(3) != 6);
    wait(NULL);
    if (fork() == 0)
        execl(argv[0], argv[0], "again", NULL);
    wait(NULL);
    return 0;
}
