// A signal that comes while the program waits at a probe does not repeat the probe's event.
// count: 20 step exit
#include <signal.h>
#include <unistd.h>

static long step(long total, long by) { return total + by; }

int main(void) {
    signal(SIGALRM, SIG_IGN);
    long total = 0;
    for (long i = 0; i < 20; i++) {
        ualarm(100 + 100 * i, 0);
        total = step(total, i);
    }
    return total != 190;
}
