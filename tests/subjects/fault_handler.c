// A handler that mends a fault sees the program's own address, and the store is tried again.
// varies
// traps
// has: main line ... page[5]=77
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

static int *page;

static void store(int value) {
    page[5] = value;
}

static void mend(int number, siginfo_t *info, void *context) {
    char *at = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    printf("%td %td\n", at - (char *)store, (int *)info->si_addr - page);
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

int main(void) {
    static struct sigaction action = {.sa_sigaction = mend, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, 0);
    page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    store(77);
    return page[5] != 77;
}
