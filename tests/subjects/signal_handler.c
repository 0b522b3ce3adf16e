// A handler on a stack of its own, which lies above the calls that it interrupts.
// has: handle entry number=10
// has: ] 2 ... work exit return=10
#include <signal.h>

static volatile int caught;

static void handle(int number) { caught = number; }

static int work(void) {
    raise(SIGUSR1);
    return caught;
}

int main(void) {
    long room[8192];
    stack_t stack = {.ss_sp = room, .ss_size = sizeof room};
    static struct sigaction action = {.sa_handler = handle, .sa_flags = SA_ONSTACK};
    sigaltstack(&stack, 0);
    sigaction(SIGUSR1, &action, 0);
    return work() != SIGUSR1;
}
