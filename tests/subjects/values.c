/* One variable of each kind that a tracer reads. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum colour { RED, GREEN = 5, BLUE = -2 };

struct point { int x; double y; };

struct shape {
    const char *name;
    struct point corner;
    struct shape *next;
    char tag[4];
    unsigned visible : 1;
    int offset : 5;
    union { int as_int; float as_float; } either;
};

int calls = 3;
static const char *greeting = "hi \"there\"\n";

static float half(float number) { return number / 2; }

static double measure(struct shape *shape, enum colour colour, bool wide, float (*scale)(float)) {
    int late;
    int8_t small = -7;
    uint64_t huge = UINT64_MAX;
    struct shape *wild = (struct shape *)16;
    char *nothing = NULL;
    if (wide)
        late = shape->corner.x + shape->offset + shape->visible;
    else
        late = 0;
    calls++;
    return scale(late + small) + (wild == shape->next) + shape->corner.y + !huge + !nothing + colour;
}

static int count_down(int n) {
    do {
        n--;
    } while (n > 0);
    return n;
}

static const char *depth(int n) {
    if (n == 0)
        return greeting;
    return depth(n - 1);
}

int main(void) {
    struct shape shape = {"caf\xe9", {4, 1.5}, NULL, {'a', 'b', 'c', 'd'}, 1, -3, {9}};
    printf("%g\n", measure(&shape, BLUE, true, half));
    printf("%d %s", count_down(3), depth(2));
    return 0;
}
