// One variable of each kind that a tracer reads.
// build: $CC -gdwarf-4 -no-pie -fno-pie $SOURCE -o subject
// build: $CC -gdwarf-5 $SOURCE -o subject
// build: $CC -static $SOURCE -o subject
// has: measure entry ... colour=BLUE wide=true scale=&half calls=3
// has: measure entry ... shape->name="caf\xe9" ... shape->next=null ... shape->tag="abcd"
// has: measure entry ... shape->visible=1 shape->offset=-3
// has: measure entry ... shape->corner.x=4 shape->corner.y=1.5
// has: measure entry ... shape->sides[0]=7 shape->sides[1]=8
// count: 0 measure entry ... either
// has: small'=-7
// has: huge'=18446744073709551615
// has: nothing'=null
// has: wide=true ... (wide)=true
// has: shape->corner.x=4 ... shape->offset=-3 ... shape->visible=1 ... late'=2
// has: calls=3 ... calls'=4
// has: measure call scale=&half
// has: half exit return=-2.5
// has: measure returned scale()=-2.5
// has: measure exit return=-2.0
// count: 1 count_down entry
// count: 3 count_down ... n'=
// has: ] 4 ... depth exit return="hi \"there\"\n"
// has: main call printf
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
    short sides[2];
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
        late = shape->sides[1];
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
    struct shape shape = {"caf\xe9", {4, 1.5}, NULL, {'a', 'b', 'c', 'd'}, {7, 8}, 1, -3, {9}};
    printf("%g\n", measure(&shape, BLUE, true, half));
    printf("%d %s", count_down(3), depth(2));
    return 0;
}
