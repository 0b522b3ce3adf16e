/* Counts made-up words in a hash table, for ROUNDS rounds. So few probes are GDB's best case. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 509, WORDS = 2000 };

struct entry {
    struct entry *next;
    long count;
    char word[8];
};

static struct entry *buckets[BUCKETS];

static unsigned next_random(unsigned *state) {
    *state = *state * 1103515245 + 12345;
    return *state >> 16;
}

static unsigned hash(const char *word) {
    unsigned sum = 0;
    while (*word)
        sum = sum * 31 + *word++;
    return sum;
}

static struct entry *find(const char *word) {
    struct entry **slot = &buckets[hash(word) % BUCKETS];
    while (*slot && strcmp((*slot)->word, word) != 0)
        slot = &(*slot)->next;
    if (!*slot) {
        *slot = calloc(1, sizeof **slot);
        strcpy((*slot)->word, word);
    }
    return *slot;
}

int main(void) {
    unsigned state = 1;
    long most = 0, words = atol(getenv("ROUNDS")) * WORDS;
    for (long done = 0; done < words; done++) {
        char word[8] = "";
        for (int i = 0; i < 4; i++)
            word[i] = 'a' + next_random(&state) % 6;
        struct entry *entry = find(word);
        if (++entry->count > most)
            most = entry->count;
    }
    printf("%ld\n", most);
}
