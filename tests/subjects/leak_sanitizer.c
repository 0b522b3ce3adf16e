// LeakSanitizer stops the process with ptrace when it exits, and so must be off.
// build: gcc -fsanitize=address $SOURCE -o subject
// has: numbers[1]'=5
#include <stdlib.h>

int main(void) {
    int *numbers = calloc(2, sizeof *numbers);
    numbers[1] = 5;
    free(numbers);
}
