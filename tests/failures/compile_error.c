// edit: int x, y; => int x, z;
//
// symptom: build
// says: no member named
// says: main.c:5
struct point { int x, y; };

int main(void) {
    struct point origin = {0, 0};
    return origin.y;
}
