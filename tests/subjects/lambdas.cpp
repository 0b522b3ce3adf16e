// Lambdas, an anonymous namespace, and a callback from the standard library.
// has: shift entry by=5
// has: operator() ... total'=6
// has: operator() ... total'=21
// has: main line ... total=21
#include <algorithm>

namespace {
int shift(int by) { return by + 1; }
} // namespace

int main() {
    int numbers[] = {0, 1, 2}, total = 0;
    const int offset = shift(5);
    std::for_each(numbers, numbers + 3, [&total, offset](int number) {
        total += number + offset;
    });
    return total != 21;
}
