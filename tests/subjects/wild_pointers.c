// Probes that follow wild pointers leave the program's mask and handlers alone.
// count: 3 look entry ... text=unreadable ... node->value=unreadable
// has: look entry ... text="" ... node->value=0
// has: look entry ... text="end"
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

struct node { long value; };

static void look(struct node *node, const char *text) {
    if (node == (struct node *)text + 1)
        node->value = 0;
}

static void handle(int number) {}

int main(void) {
    static sigset_t faults = {{1 << (SIGSEGV - 1)}}, after;
    signal(SIGSEGV, handle);
    sigprocmask(SIG_BLOCK, &faults, 0);
    look((struct node *)16, (char *)16);
    look((struct node *)0xdeadbeefdeadbeef, (char *)-1);
    sigprocmask(SIG_UNBLOCK, &faults, &after);

    char *pages = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + 4096, 4096);
    look((struct node *)pages, pages);
    look((struct node *)pages, strcpy(pages + 4092, "end"));
    munmap(pages, 4096);
    look((struct node *)pages, pages);
    return !sigismember(&after, SIGSEGV) || signal(SIGSEGV, SIG_DFL) != handle;
}
