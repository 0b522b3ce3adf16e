// edit: start(flags, 4) => start(flags, 3)
//
// test: valgrind -q --leak-check=full --error-exitcode=9 ./program
// symptom: sanitizer
// says: uninitialised value
// step: count = 3
// step: flags[3] is read, but was never written
// step: reports
//
// only: clang
// flags: -fsanitize=memory
// symptom: sanitizer
// says: MemorySanitizer reports: use-of-uninitialized-value
// step: count = 3
// step: flags[3] ... never written
// step: reports
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void start(int *flags, int count) {
    for (int i = 0; i < count; i++)
        flags[i] = 0;
}

int main(void) {
    int *flags = malloc(4 * sizeof *flags);
    start(flags, 4);
    if (flags[3])
        puts("set");
    free(flags);
}
