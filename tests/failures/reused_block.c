// edit: users == 0 => users <= 1
//
// symptom: crash
// step: `--name->users <= 1` is true
// step: free frees the block
// step: use after free: main reads
// step: killed by SIGSEGV
#include <stdlib.h>

struct name { const char *text; long users; };

static void drop(struct name *name) {
    if (--name->users == 0)
        free(name);
}

int main(void) {
    struct name *name = malloc(sizeof *name);
    *name = (struct name){"a", 2};
    drop(name);
    long *numbers = calloc(1, 16), *more = malloc(16);
    numbers[0] = more[0] = 7;
    return *name->text != 'a';
}
