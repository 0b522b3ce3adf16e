/* Many small jobs, each of which one line can slow down. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 4096 };
enum { WORDS = 20000, TEXT = 100000 };

struct entry {
    char word[8];
    int count;
    struct entry *next;
};

static struct entry *table[BUCKETS];
static int *numbers, size, capacity;
static char text[TEXT + 1], scratch[1 << 15];
static long memo[64];

static unsigned draw(void) {
    static unsigned state;
    state = state * 1103515245 + 12345;
    return state >> 12;
}

static struct entry *find(const char *word) {
    unsigned hash = 0;
    for (int i = 0; word[i]; i++)
        hash = 31 * hash + word[i];
    struct entry **link = &table[hash % BUCKETS];
    while (*link && strcmp((*link)->word, word))
        link = &(*link)->next;
    if (!*link)
        strcpy((*link = calloc(1, sizeof **link))->word, word);
    return *link;
}

static void push(int number) {
    if (size == capacity) {
        capacity = 2 * capacity + 1;
        int *larger = malloc(capacity * sizeof *larger);
        for (int i = 0; i < size; i++)
            larger[i] = numbers[i] | 1;
        free(numbers);
        numbers = larger;
    }
    numbers[size++] = number | 1;
}

static int compare(const void *one, const void *other) {
    return *(const int *)one - *(const int *)other;
}

static int rank(int number) {
    int low = 0, high = size;
    while (low < high) {
        int middle = (low + high) / 2;
        if (numbers[middle] < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static long stairs(int n) {
    if (n < 2)
        return 1;
    if (memo[n])
        return memo[n];
    return memo[n] = stairs(n - 1) + stairs(n - 2);
}

static int is_prime(int n) {
    for (int d = 2; d * d <= n; d++)
        if (n % d == 0)
            return 0;
    return 1;
}

static size_t mark_vowels(size_t text_length) {
    size_t vowels = 0;
    for (size_t i = 0; i < text_length; i++)
        if (strchr("aeiou", text[i]))
            text[i] = '*', vowels++;
    return vowels;
}

int main(void) {
    long sum = stairs(36);
    FILE *log = fopen("/dev/null", "w");
    setvbuf(log, 0, _IOFBF, 1 << 16);
    for (int i = 0; i < WORDS; i++) {
        memset(scratch, 0, 64);
        for (int j = 0; j < 4; j++)
            fputc(scratch[j] = 'a' + draw() % 12, log);
        struct entry *entry = find(scratch);
        entry->count++;
        sum += entry->count;
        push(draw());
    }
    int passes = 1;
    while (passes--)
        qsort(numbers, size, sizeof *numbers, compare);
    for (int i = 0; i < 2000; i++)
        sum += rank(draw()) + is_prime(100000 + i);
    memset(text, 'e', TEXT / 2);
    printf("%ld\n", sum + mark_vowels(TEXT / 2));
}
