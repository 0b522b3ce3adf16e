// edit: < 0 => <= 0
//
// flags: -fsanitize=address
// symptom: sanitizer
// says: double-free
// step: `*cell <= 0` is true
// step: free frees the block
// step: double free
//
// symptom: crash
// step: `*cell <= 0` is true
// step: free frees the block
// step: double free
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int *cell) {
    if (*cell < 0)
        free(cell);
}

int main(void) {
    int *cell = calloc(1, sizeof *cell);
    check(cell);
    free(cell);
}
