// Thread-local variables, and errno.
// has: depth'=5
// has: main line ... depth=5
// has: slots[i]'=6
// has: state.name="idle"
// has: errno'=0
// has: errno=9
#include <errno.h>
#include <unistd.h>

static _Thread_local int depth;
_Thread_local long slots[4];
_Thread_local struct {
    char mode;
    const char *name;
} state = {'r', "idle"};

int main(void) {
    int i = 2;
    depth = 5;
    slots[i] = depth + 1;
    errno = 0;
    close(-1);
    return errno != EBADF || *state.name != 'i';
}
