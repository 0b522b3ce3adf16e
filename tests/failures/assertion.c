// edit: width = 8 => width = 7
//
// symptom: crash
// says: called from main
// step: width becomes 7
// step: the assertion `number % 2 == 0` fails, with number = 7
#include <assert.h>

static int half(int number) {
    assert(number % 2 == 0);
    return number / 2;
}

int main(void) {
    int width = 8;
    return half(width) > 9;
}
