// edit: strlen(text) + 1 => strlen(text)
//
// flags: -fsanitize=address
// symptom: sanitizer
// says: AddressSanitizer reports: heap-buffer-overflow
// says: WRITE of size 1
// says: in copy at main.c:13
// step: room returns 8
// step: malloc allocates a block of 8 bytes
// step: heap overrun: copy writes 1 byte at offset 8 of a block of 8 bytes
//
// test: valgrind -q --leak-check=full --error-exitcode=9 ./program
// symptom: sanitizer
// says: Valgrind reports: Invalid write
// step: room returns 8
// step: malloc allocates a block of 8 bytes
// step: heap overrun: copy writes 1 byte
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t room(const char *text) {
    return strlen(text) + 1;
}

static char *copy(const char *text) {
    size_t size = room(text);
    char *own = malloc(size);
    for (size_t i = 0; i <= strlen(text); i++)
        own[i] = text[i];
    return own;
}

int main(void) {
    free(copy("seven up"));
}
