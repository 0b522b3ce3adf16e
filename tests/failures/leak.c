// edit: sum > 0 => sum > 15
//
// flags: -fsanitize=address
// symptom: sanitizer
// says: LeakSanitizer reports: memory leak
// step: allocates a block of 4 bytes
// step: `sum > 15` is false, as sum = 6
// step: leak: free is not called
//
// test: valgrind -q --leak-check=full --error-exitcode=9 ./program
// symptom: sanitizer
// says: Valgrind reports: memory leak
// step: `sum > 15` is false, as sum = 6
// step: leak: free is not called
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int fee(int weight) {
    int *rate = malloc(sizeof *rate);
    *rate = 3;
    int sum = weight * *rate;
    if (sum > 0)
        free(rate);
    return sum;
}

int main(void) {
    return fee(2) + fee(9) != 33;
}
