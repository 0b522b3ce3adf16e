// edit: count > 8 => count > 4
//
// symptom: crash
// step: `count > 4` is true
// step: an exception of type std::length_error is not caught: "too long"
//
// only: clang
// flags: -stdlib=libc++
// symptom: crash
// step: std::length_error is not caught: "too long"
#include <stdexcept>

static int digits(int count) {
    if (count > 8)
        throw std::length_error("too long");
    return count;
}

int main() {
    return digits(6) != 6;
}
