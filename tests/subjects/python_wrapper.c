// The test is Python, which loads the library on a thread that is older than the probes.
// build: $CC -shared -fPIC $SOURCE -o subject.so
// run: /usr/bin/python3 -I -S -c 'import ctypes, threading; loaded = threading.Event(); call = lambda: loaded.wait() and print(library.cube(3)); thread = threading.Thread(target=call); thread.start(); library = ctypes.CDLL("./subject.so"); loaded.set()'
// has: cube exit return=27
int cube(int n) {
    return n * n * n;
}
