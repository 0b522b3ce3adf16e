// Prices ORDERS orders against a table of SLOTS accounts, and prints a statement.
#include <stdio.h>
#include <stdlib.h>

struct account { unsigned long balance, visits; };
struct shop { struct account *accounts; unsigned long slots, seed; int rate, is_open; };

static void open_shop(struct shop *shop, unsigned long slots) {
    shop->accounts = calloc(slots, sizeof *shop->accounts);
    shop->slots = slots;
    shop->rate = 7;
    shop->is_open = 1;
}

static unsigned long draw(struct shop *shop) {
    shop->seed = shop->seed * 6364136223846793005UL + 1442695040888963407UL;
    return shop->seed >> 33;
}

static unsigned long fee(unsigned long order, unsigned long price) {
    if (order <= 1000000)
        return price % 5 + 1;
    return price % 3 + 10;
}

static void sell(struct shop *shop, unsigned long order) {
    struct account *account = &shop->accounts[draw(shop) % shop->slots];
    unsigned long price = draw(shop) % 1000;
    account->balance += price * shop->rate + fee(order, price);
    account->visits++;
}

static unsigned long total(struct shop *shop) {
    unsigned long sum = 0;
    for (unsigned long slot = 0; slot < shop->slots; slot++)
        sum += shop->accounts[slot].balance;
    return sum;
}

static unsigned long rounded(unsigned long sum) {
    return sum / 10 * 10 + 5;
}

int main(int count, char **words) {
    static struct shop shop;
    unsigned long orders = strtoul(words[1], 0, 10);
    open_shop(&shop, strtoul(words[2], 0, 10));
    for (unsigned long order = 1; order <= orders; order++)
        sell(&shop, order);
    unsigned long sum = total(&shop);
    printf("%lu\n", sum);
    printf("%lu %s\n", rounded(sum), shop.is_open ? "open" : "closed");
}
