// Exceptions unwind through probed calls, run destructors and are thrown again.
// has: ] 4 ... Guard::~Guard entry ... this->name="inner"
// has: ] 3 ... Guard::~Guard entry ... this->name="outer"
// has: ] 1 ... main line ... code=3
// count: 0 inner exit
#include <cstdio>

struct Guard {
    const char *name;
    ~Guard() { std::puts(name); }
};

static void inner(int code) {
    Guard guard{"inner"};
    throw code;
}

static void outer() {
    Guard guard{"outer"};
    try {
        inner(3);
    } catch (...) {
        throw;
    }
}

int main() {
    try {
        outer();
    } catch (int code) {
        return code != 3;
    }
    return 1;
}
