// Probes use none of the program's stack, so it overflows as it would untraced.
// run: ulimit -s 256 && ./subject; test $? = 139
// varies
// has: in [0.1] ... sink call sink
static int sink(int depth) {
    volatile int ballast[2048];
    ballast[0] = depth;
    return sink(depth + 1) + ballast[0];
}

int main(void) { return sink(0); }
