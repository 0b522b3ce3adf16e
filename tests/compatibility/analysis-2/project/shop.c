#include <stdio.h>
static int rebate(int count) {
    int percent = 0;
    if (count > 10)
        percent = 20;
    return percent;
}
static int price(int count, int is_member) {
    int cents = count * 100;
    if (is_member)
        cents -= count * rebate(count);
    return cents;
}
int main(void) {
    int count = 0, is_member = 0;
    scanf("%d %d", &count, &is_member);
    printf("%d\n", price(count, is_member));
    return 0;
}
