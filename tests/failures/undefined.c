// edit: return 1000 => return 2000
//
// flags: -fsanitize=undefined -fno-sanitize-recover=all
// symptom: sanitizer
// says: signed integer overflow: 4000000 * 2000
// step: scale returns 2000
// step: UndefinedBehaviorSanitizer reports: signed integer overflow
static int scale(void) {
    return 1000;
}

int main(void) {
    int product = 1, factor = scale();
    for (int i = 0; i < 3; i++)
        product = product * factor;
    return product == 0;
}
