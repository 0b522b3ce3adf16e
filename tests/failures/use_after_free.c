// edit: users == 0 => users <= 1
//
// flags: -fsanitize=address
// test: ASAN_OPTIONS=detect_leaks=0 ./program
// symptom: sanitizer
// says: heap-use-after-free
// says: freed by thread T0 here
// step: allocates a block of 16 bytes
// step: `--name->users <= 1` is true
// step: free frees the block
// step: use after free: main reads
//
// symptom: status
// step: `--name->users <= 1` is true
// step: free frees the block
// step: use after free: main reads
// step: exited with status 1
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct name { long letters; int users; };

static void drop(struct name *name) {
    if (--name->users == 0)
        free(name);
}

int main(void) {
    struct name *name = malloc(sizeof *name);
    name->letters = 5;
    name->users = 2;
    drop(name);
    int is_right = name->letters == 5;
    return !is_right;
}
