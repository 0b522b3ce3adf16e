// edit: " ") + 1 => " ")
//
// options: --timeout 1
// symptom: hang
// step: word returns
// step: `start < end` stays true, as start = 2, end = 6 ... start and end have not changed
// step: is still running
//
// only: gcc
// test: timeout 1 ./program
// symptom: hang
// step: `start < end` stays true
// step: the program
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t word(const char *text) {
    return strcspn(text, " ") + 1;
}

int main(void) {
    const char *text = "to be ";
    size_t start = 0, end = strlen(text);
    while (start < end) {
        size_t length = word(text + start);
        start += length;
    }
}
