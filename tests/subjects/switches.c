// Jump tables into the middle of a line, and computed gotos.
// build: $CC $SOURCE -o subject
// build: $CC -no-pie -fno-pie -fcf-protection $SOURCE -o subject
// has: falls exit return=5
// has: falls exit return=1
// has: threaded exit return=12
#define FALL(n) case n: total = next(total);

static int next(int n) { return n + 1; }

static int falls(int start) {
    int total = 0;
    switch (start) { FALL(0) FALL(1) FALL(2) FALL(3) FALL(4) }
    return total;
}

static int threaded(const char *program) {
    static void *const steps[] = {&&stop, &&add, &&twice};
    int value = 1;
    goto *steps[*program++ - '0'];
add:
    value += 2;
    goto *steps[*program++ - '0'];
twice:
    value *= 2;
    goto *steps[*program++ - '0'];
stop:
    return value;
}

int main(void) {
    int total = 0;
    for (int start = 0; start < 6; start++)
        total += falls(start);
    return total + threaded("1220") != 27;
}
