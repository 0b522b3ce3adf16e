/* Has a program that is built with --coverage write its counts when it crashes. */
#include <signal.h>
#include <unistd.h>

void __gcov_dump(void);

static void dump(int number) {
    __gcov_dump();
    _exit(128 + number);
}

__attribute__((constructor)) static void watch(void) {
    signal(SIGSEGV, dump);
    signal(SIGABRT, dump);
    signal(SIGFPE, dump);
}
