// edit: key < 2 => key < 1
//
// symptom: crash
// says: called from main at main.c:15
// step: find returns NULL
// step: killed by SIGSEGV here, with name = NULL
//
// test: ./program | cat; ./program || exit 1
// symptom: crash
// says: the program was killed by SIGSEGV
// step: name = NULL
//
// flags: -fsanitize=address
// symptom: sanitizer
// says: AddressSanitizer reports: SEGV
// step: find returns NULL
// step: SEGV
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *find(int key) {
    static const char *names[] = {"zero", "one"};
    return key < 2 ? names[key] : NULL;
}

static int initial(const char *name) {
    return *name;
}

int main(void) {
    return initial(find(1)) != 'o';
}
