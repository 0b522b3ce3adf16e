// The test is libtool's wrapper script, which finds the uninstalled library.
// build: libtool --tag=CC --mode=compile $CC -DLIBRARY -c $SOURCE -o part.lo && libtool --tag=CC --mode=link $CC part.lo -rpath /nowhere -o libpart.la && libtool --tag=CC --mode=link $CC $SOURCE libpart.la -o subject
// has: ] 2 ... triple exit return=12
#ifdef LIBRARY
int triple(int n) { return 3 * n; }
#else
int triple(int n);

int main(void) { return triple(4) != 12; }
#endif
