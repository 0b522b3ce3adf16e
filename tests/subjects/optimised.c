// Inlined calls, variables that move between registers, and one that is gone.
// optimised
// build: $CC -O2 $SOURCE -o subject
// has: ] 3 ... clamp entry ... limit=40
// has: ] 3 ... clamp line ... value=90
// has: ] 2 ... total line ... sum=10
// has: total line ... item->weight=90
// has: total exit return=50
// has: discard exit ... wasted=optimised out
#include <stdio.h>

struct item { int weight; struct item *next; };

static inline __attribute__((always_inline)) int clamp(int value, int limit) {
    printf("%d\n", value);
    return value > limit ? limit : value;
}

__attribute__((noinline)) int total(struct item *item, int limit) {
    int sum = 0;
    for (; item; item = item->next) {
        int weight = item->weight;
        sum += clamp(weight, limit);
    }
    return sum;
}

__attribute__((noinline)) int discard(int wasted) {
    return printf("%d\n", wasted) + 1;
}

struct item heavy = {90}, light = {10, &heavy};
volatile int limit = 40;

int main(void) {
    return total(&light, limit) + discard(limit) != 54;
}
