// edit: int twice(int number) { => int doubled(int number) {
//
// symptom: build
// says: undefined reference to `twice'
int twice(int number);

int main(void) {
    return twice(0);
}

int twice(int number) {
    return number * 2;
}
