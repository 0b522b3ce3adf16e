// Packed, shared and converted values.
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
struct __attribute__((packed)) head { uint8_t kind; uint32_t size; uint16_t sum; };
struct text { size_t length; char bytes[]; };
struct value { int tag; union { long number; double real; const char *name; struct { short lo, hi; }; }; };
typedef int (*Op)(int, int);
static int add(int a, int b) { return a + b; }
static int sub(int a, int b) { return a - b; }
static const struct { const char *name; Op op; } ops[] = {{"add", add}, {"sub", sub}};
static atomic_int hits;
static char buffer[64], *cursor = buffer;
static int early;
__attribute__((constructor)) static void start(void) {
    early = SEED;
}
static void release(int *own) {
    *own = -1;
}
static inline __attribute__((always_inline)) int twice(int n) {
    int result = n + n;
    return result;
}
static struct value real(double x) {
    struct value own = {1};
    own.real = x;
    return own;
}
static bool is_odd(uint64_t n) { return n & 1; }
static void put(const char *s) {
    while ((*cursor++ = *s++))
        ;
    cursor--;
}
int main(int argc, char **argv) {
    long sum = early + argc;
    struct head h = {1, 0x01020304 * early, 9};
    unsigned char raw[sizeof h];
    memcpy(raw, &h, sizeof h);
    sum += raw[1] + h.size % 7;
    struct text *t = malloc(sizeof *t + 8);
    t->length = sprintf(t->bytes, "n%d", early);
    strcat(t->bytes, "z");
    sum += t->bytes[t->length] + t->bytes[1];
    struct value v = real(early / 3.0), w = v;
    if (w.real > 0.5 && !isnan(w.real))
        sum += 3;
    w.lo = -early;
    sum += w.lo + (w.number != 0);
    sum += ops[early - 1].op(7, 2) + strlen(ops[early - 1].name);
    atomic_fetch_add(&hits, early);
    hits++;
    sum += hits;
    {
        int guard __attribute__((cleanup(release))) = early;
        sum += twice(guard);
        sum += twice(3);
    }
    put("ab");
    put(early > 1 ? "cd" : "e");
    sum += cursor - buffer + buffer[2];
    uint64_t big = UINT64_MAX - early;
    if (is_odd(big) || big < (uint64_t)INT_MIN)
        sum++;
    int8_t tiny = -early;
    if ((unsigned)tiny > 5u && tiny < 0)
        sum += 2;
    float f = 0.1f * early;
    sum += f == 0.2f ? 5 : floor(f * 30);
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    page[1] = 4;
    pid_t child = fork();
    if (child == 0) {
        page[0] = early;
        _exit(early + 1);
    }
    int status = 0;
    waitpid(child, &status, 0);
    sum += WEXITSTATUS(status) + page[0] + page[1];
    int fd = open("missing", O_RDONLY);
    if (fd < 0 && errno == ENOENT)
        sum += errno;
    char *joined = NULL;
    asprintf(&joined, "%s-%d", buffer, early);
    char *dash = strchr(joined, '-');
    *dash = 0;
    sum += strlen(joined) + dash[1];
    div_t d = div(early * 7, 4);
    sum += d.quot + d.rem;
    free(joined);
    assert(sum != 0);
    printf("%ld\n", sum);
}
