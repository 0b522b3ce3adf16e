// A function that makes a system call itself keeps its place, and gets breakpoints.
// traps
// has: raw_write ... written'=3
// has: ] 3 ... length exit return=3
#include <string.h>

static long length(const char *text) { return strlen(text); }

static long raw_write(const char *text) {
    long written, size = length(text);
    __asm__ volatile("syscall" : "=a"(written) : "a"(1), "D"(1), "S"(text), "d"(size) : "rcx", "r11");
    return written;
}

int main(void) {
    return raw_write("hi\n") != 3;
}
