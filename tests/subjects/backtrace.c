// Return addresses are the program's own.
// has: ] 5 ... descend call backtrace
#include <execinfo.h>
#include <stdio.h>

static void descend(int levels) {
    if (levels > 0)
        return descend(levels - 1);
    static void *frames[5];
    backtrace(frames, 5);
    for (int i = 0; i < 5; i++)
        printf("%td\n", (char *)frames[i] - (char *)descend);
}

int main(void) {
    descend(3);
}
