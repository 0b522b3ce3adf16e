// What the C library writes, returns and keeps.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <time.h>
#include <errno.h>
#include <unistd.h>
#include <ctype.h>
#include <regex.h>
#include <wchar.h>
struct flags { unsigned a : 3, b : 5; int c : 7; };
union bits { float f; unsigned u; unsigned char b[4]; };
struct big { long v[5]; char name[8]; };
struct pair { int x, y; };
static __thread int depth = 2;
static int table[4] = {1, 2, 3, 4};
static int order(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}
static int total(int n, ...) {
    va_list list;
    va_start(list, n);
    int sum = 0;
    while (n--)
        sum += va_arg(list, int);
    va_end(list);
    return sum;
}
static struct big grow(struct big in, struct pair p) {
    in.v[3] += p.x;
    in.name[0] = 'a' + p.y;
    return in;
}
static int counter(void) {
    static int calls = 10;
    depth++;
    return calls++ + depth;
}
int main(void) {
    int seed = SEED;
    struct flags f = {1, 2, -3};
    f.b = seed + 4;
    f.c -= f.a;
    int sum = f.b + f.c;
    union bits u = {.f = 1.5f};
    u.b[0] = seed;
    sum += u.u & 0xff;
    int vla[seed + 3];
    for (int i = 0; i < seed + 3; i++)
        vla[i] = 9 - i;
    qsort(vla, seed + 3, sizeof *vla, order);
    sum += vla[0];
    sum += vla[2];
    sum += total(3, seed, vla[1], 7);
    struct big b = {{1, 2, 3, 4, 5}, "xyz"};
    struct big c = grow(b, (struct pair){seed, 1});
    sum += c.v[3] + c.name[0] + b.v[3];
    struct stat st = {0};
    stat("main.c", &st);
    sum += st.st_nlink;
    struct stat copy = st;
    sum += copy.st_nlink;
    char text[32] = "12,ab,34", *end = 0;
    long n = strtol(text, &end, 10);
    sum += n + *end;
    char *word = strtok(text, ",");
    word = strtok(NULL, ",");
    sum += word[0] + text[2];
    sum += text[5];
    snprintf(text, sizeof text, "%d", seed * 111);
    sum += text[1];
    time_t when = 86400 * seed;
    struct tm tm = {.tm_mday = 9};
    gmtime_r(&when, &tm);
    sum += tm.tm_mday;
    errno = 0;
    strtol("99999999999999999999999", 0, 10);
    sum += errno;
    int ends[2] = {-1, -1};
    pipe(ends);
    write(ends[1], &seed, sizeof seed);
    int got = 0;
    read(ends[0], &got, sizeof got);
    sum += got;
    long double wide = seed * 1.5L;
    __int128 huge = (__int128)seed << 70;
    sum += (int)wide + (int)(huge >> 70);
    sum += counter();
    sum += counter();
    memmove(table + 1, table, 2 * sizeof *table);
    sum += table[seed];
    switch (seed) {
    case 0: sum += 1; break;
    case 1: sum += 2;
    case 2: sum += 3; break;
    case 3: sum += 4; break;
    case 4: sum += 5; break;
    default: sum = 0;
    }
    FILE *in = fmemopen("one\ntwo\n", 8, "r");
    char *line = NULL;
    size_t size = 0;
    getline(&line, &size, in);
    sum += line[0];
    getline(&line, &size, in);
    sum += line[0];
    regex_t re;
    regmatch_t m[2] = {{-1, -1}, {-1, -1}};
    regcomp(&re, "t(w)", REG_EXTENDED);
    regexec(&re, line, 2, m, 0);
    sum += m[1].rm_so;
    optind = 1;
    char *args[] = {"x", "-a", "b", 0};
    getopt(3, args, "a:");
    sum += optind;
    sum += optarg[0];
    int *heap = calloc(4, sizeof *heap);
    heap[1] = seed;
    heap = realloc(heap, 4000);
    sum += heap[1] + heap[2];
    sum += seed > 1 ? toupper('a') : isdigit(seed) != 0;
    wchar_t wc = 0;
    mbstate_t state = {0};
    mbrtowc(&wc, "q", 1, &state);
    sum += wc;
    printf("%d\n", sum);
}
