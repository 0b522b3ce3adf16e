// A crash keeps the trace up to the faulting instruction, and the stack.
// run: ./subject; test $? = 139
// has: load line ... pointer=null ... *pointer=unreadable ... absent
// has: in [0.1] crash.c:10 load line
// has: in [0.1] crash.c:15 main call load
#include <stddef.h>

static int load(int *pointer, int attempt) {
    int next = attempt + 1;
    next = *pointer + next;
    return next;
}

int main(void) {
    return load(NULL, 41);
}
