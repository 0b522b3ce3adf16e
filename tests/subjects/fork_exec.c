// A forked child, and one that runs this program again, behind a shell's pipeline.
// run: ./subject | cat
// ignore: fork()=
// ignore: wait()=
// has: [0.1.1] ... twice exit return=6
// has: [0.1.2] ... main call execl
// has: [0.1.2] ... twice exit return=4
// has: [0.1] ... twice exit return=8
#include <stddef.h>
#include <sys/wait.h>
#include <unistd.h>

static int twice(int n) { return 2 * n; }

int main(int argc, char **argv) {
    if (argc > 1)
        return twice(2);
    if (fork() == 0)
        _exit(twice(3));
    wait(NULL);
    if (fork() == 0)
        execl("./subject", "subject", "again", NULL);
    wait(NULL);
    return twice(4) != 8;
}
