// The debug information is in a file of its own, found by its link or by the build id.
// build: $CC -Wl,--build-id=none $SOURCE -o subject && objcopy --only-keep-debug subject subject.debug && objcopy --strip-all --add-gnu-debuglink=subject.debug subject
// build: $CC -Wl,--build-id $SOURCE -o subject && objcopy --only-keep-debug --compress-debug-sections subject symbols && objcopy --strip-all --add-gnu-debuglink=symbols subject
// has: negate entry n=6
// has: negate ... result'=-6
static int negate(int n) {
    int result = -n;
    return result;
}

int main(void) { return negate(6) != -6; }
