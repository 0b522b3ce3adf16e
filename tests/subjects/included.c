// A file that is included as text, with a function and with statements.
// build: echo 'total += halve(8);' > steps.inc && echo 'static int halve(int n) { return n / 2; }' > part.c && $CC $SOURCE -o subject
// has: part.c:1 halve exit return=4
// has: steps.inc:1 main ... total'=5
#include "part.c"

int main(void) {
    int total = 1;
#include "steps.inc"
    return total != 5;
}
