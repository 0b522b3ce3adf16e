// edit: return status => return 0
//
// flags: -Wall -Werror
// symptom: build
// says: unused variable
int main(void) {
    int status = 0;
    return status;
}
