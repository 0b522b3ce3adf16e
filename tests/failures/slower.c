// edit: known[n] = sum; => known[0] = sum;
//
// only: gcc
// flags: -O2
// options: --slower 2
// symptom: slower
// says: instructions
// step: fibonacci is called ... in the passing run
#include <stdio.h>

static long known[64];

static long fibonacci(int n) {
    if (n < 2)
        return n;
    if (known[n])
        return known[n];
    long sum = fibonacci(n - 1) + fibonacci(n - 2);
    known[n] = sum;
    return sum;
}

int main(int count, char **arguments) {
    printf("%ld\n", fibonacci(33 + count));
}
