// edit: return count; => return count - 4;
//
// symptom: crash
// step: capacity returns 16
// step: allocates a block of 128 bytes
// step: heap overrun: main writes 8 bytes at offset 128
// step: in this call of free
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *(*allocate)(size_t) = malloc;

static int capacity(int count) {
    return count;
}

int main(void) {
    int count = 20;
    long *cells = allocate(capacity(count) * sizeof *cells);
    long *other = malloc(5000);
    for (int i = 0; i < count; i++)
        cells[i] = -1;
    free(other);
    free(cells);
}
