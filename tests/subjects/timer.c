// Signals that come at any instruction lose no value, and their handler can unwind the stack.
// varies
// traps
// count: 300 step exit
// has: main line ... total=44850
#include <execinfo.h>
#include <signal.h>
#include <sys/time.h>

static volatile int lost;

static void tick(int number) {
    void *frames[16];
    // The handler, the kernel's trampoline, main and three of the C library's.
    lost |= backtrace(frames, 16) < 6;
}

static long step(long total, long by) { return total + by; }

int main(void) {
    void *first;
    backtrace(&first, 1);
    signal(SIGALRM, tick);
    long total = 0;
    for (long i = 0; i < 300; i++) {
        if (i % 20 == 0)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1 + i / 10}}, 0);
        total = step(total, i);
    }
    signal(SIGALRM, SIG_IGN);
    return total != 44850 || lost;
}
