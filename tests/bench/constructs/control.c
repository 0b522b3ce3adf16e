// Loops, jumps and statements of several lines.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <alloca.h>
#define SWAP(a, b) do { int t = a; a = b; b = t; } while (0)
#define EACH(i, n) for (int i = 0; i < (n); i++)
enum colour { RED, GREEN = 4, BLUE };
typedef struct node { struct node *next; enum colour colour; short key; char tag[3]; } Node;
static jmp_buf out;
static volatile sig_atomic_t seen;
static void hear(int number) {
    seen = number;
}
static int fib(int n) {
    if (n < 2) return n;
    return fib(n - 1) +
           fib(n - 2);
}
static void leave(int code) {
    if (code > 1)
        longjmp(out, code);
}
static Node *push(Node *head, int key) {
    Node *own = malloc(sizeof *own);
    *own = (Node){head, key > 1 ? BLUE : RED,
                  key, "ab"};
    return own;
}
static double mean(float a, double b, char c,
                   long d, int e, int f, int g, int h, unsigned char i) {
    return (a + b + c + d + e + f + g + h + i)
        / 9;
}
static void *work(void *argument) {
    int *own = argument;
    *own *= 3;
    return own + 1;
}
static int kr(a, b)
    register int a;
    char *b;
{
    register char *p = b;
    while (*p && a-- > 0)
        p++;
    return p - b;
}
int main(void) {
    int seed = SEED;
    volatile int sum = 0;
    int a = 1, b = seed;
    SWAP(a, b);
    EACH(i, 3) sum += i * a;
    for (int i = 0;
         i < 4;
         i++) {
        if (i == seed) continue;
        if (i > seed + 1 ||
            (i == 0 && b == 7))
            break;
        sum += i;
    }
    for (int k = 0; k < 4; k++)
        switch (k) { case 0: sum++; break; case 1: sum += 2; break; default: sum += seed; }
    do sum--; while (sum % 4);
    int n = 0;
again:
    if (++n < seed + 1) goto again;
    static void *ways[] = {&&one, &&two};
    goto *ways[seed - 1];
one:
    sum += 10;
two:
    sum += fib(seed + 3);
    if (setjmp(out) == 0)
        leave(seed);
    else
        sum += 100;
    signal(SIGUSR1, hear);
    raise(SIGUSR1);
    sum += seen;
    Node *head = 0;
    for (int i = 0; i <= seed; i++) head = push(head, i);
    for (Node *it = head; it; it = it->next)
        sum += it->key + it->colour + it->tag[1];
    sum += mean(seed, 2.5, 'a', 4, 5, 6,
                7, seed, 200);
    char *room = alloca(seed * 8);
    memset(room, seed, 8);
    sum += room[3];
    int cells[2] = {seed, 5};
    pthread_t thread;
    void *result;
    pthread_create(&thread, 0, work, cells);
    pthread_join(thread, &result);
    sum += cells[0] + *(int *)result;
    sum += kr(seed, "hello");
    unsigned char small = 250 + seed * 3;
    signed char neg = -small;
    sum += small < 3 ? neg : small >> 2;
    int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
    grid[seed - 1][seed]++;
    sum += grid[1][2] + grid[0][1];
    sum += ({ int t = seed; t * t; });
    printf("%d %s\n",
           sum,
           sum > 300 ? "big" : "small");
}
