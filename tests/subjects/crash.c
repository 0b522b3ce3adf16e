/* Leaves two calls by longjmp, and later crashes. */
#include <setjmp.h>
#include <stddef.h>

static jmp_buf escape;

static void inner(void) { longjmp(escape, 1); }

static void outer(void) { inner(); }

static int load(int *pointer, int attempt) {
    int next = attempt + 1;
    return *pointer + next;
}

int main(void) {
    if (setjmp(escape) == 0)
        outer();
    return load(NULL, 41);
}
