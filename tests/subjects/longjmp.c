// Leaves two calls by longjmp.
// has: ] 3 ... inner call
// has: ] 1 ... main returned _setjmp()=7
// has: ] 2 ... after entry
#include <setjmp.h>

static jmp_buf escape;

static void inner(void) { longjmp(escape, 7); }

static void outer(void) { inner(); }

static int after(void) { return 0; }

int main(void) {
    if (setjmp(escape) == 0)
        outer();
    return after();
}
