// edit: size >= 0 => size > 0
//
// test: ulimit -n 50; ./program
// symptom: status
// step: `size > 0` is false
// step: leak: close is not called
// step: open fails, since the process has no descriptor left
// step: exited with status 1
#include <fcntl.h>
#include <unistd.h>

static int is_empty(const char *path) {
    char byte;
    int file = open(path, O_RDONLY);
    if (file < 0)
        return -1;
    int size = read(file, &byte, 1);
    if (size >= 0)
        close(file);
    return size == 0;
}

int main(void) {
    for (int i = 0; i < 100; i++)
        if (is_empty("/dev/null") < 0)
            return 1;
}
