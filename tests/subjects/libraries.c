// One source compiled three times: into the program, a linked library and one that is loaded twice.
// build: $CC -shared -fPIC -DNAME=linked $SOURCE -o liblinked.so && $CC -shared -fPIC -DNAME=loaded $SOURCE -o loaded.so && $CC $SOURCE -L. -llinked -Wl,-rpath,'$ORIGIN' -o subject
// count: 4 square entry
// has: linked exit return=9
// has: loaded exit return=16
// has: loaded exit return=25
// has: linked ... calls'=1
// has: main call function=&loaded
#include <dlfcn.h>

static int square(int n) { return n * n; }

#ifdef NAME
int calls;

int NAME(int n) {
    calls++;
    return square(n);
}
#else
extern int calls;
int linked(int n);

int main(void) {
    int total = square(2) + linked(3);
    for (int n = 4; n <= 5; n++) {
        void *library = dlopen("./loaded.so", RTLD_NOW);
        int (*function)(int) = (int (*)(int))dlsym(library, "loaded");
        total += function(n);
        dlclose(library);
    }
    return total + calls != 57;
}
#endif
