int scanf(const char *, ...), printf(const char *, ...), rebate(int count);

int main(void) {
    for (int count; scanf("%d", &count) == 1;)
        printf("%d\n", count * (100 - rebate(count)));
    return 0;
}
