/* Keeps a bank account. Each line of the input is a letter for an action, and an amount. */
#include <math.h>
#include <stdio.h>

static double balance, debt, fees, lowest;
static int withdrawals, refusals, points, is_frozen, months, clean_months;

static void charge(double fee) {
    balance -= fee;
    fees += fee;
}

static void deposit(double amount) {
    if (debt > 0.0) {
        double share = fmin(amount * 0.5, debt);
        debt -= share;
        amount -= share;
    }
    balance += amount;
    if (amount >= 100.0)
        points += 2;
    if (is_frozen && balance > 0.0)
        is_frozen = 0;
}

static void withdraw(double amount) {
    if (is_frozen || amount > balance + 50.0) {
        refusals++;
        if (refusals >= 2)
            is_frozen = 1;
        return;
    }
    balance -= amount;
    withdrawals++;
    if (withdrawals > 2)
        charge(1.5);
    if (balance < lowest)
        lowest = balance;
}

static void exchange(double amount) {
    double rate = 1.08;
    if (points >= 2) {
        rate += 0.02;
        points -= 2;
    }
    double bought = amount * rate;
    double cost = fabs(bought - amount) / 4.0;
    printf("bought %.2f for a fee of %.2f\n", bought, cost);
    charge(cost);
}

static double instalment(double loan, int terms) {
    double rate = 0.06 / 12.0;
    double growth = 1.0;
    for (int i = 0; i < terms; i++)
        growth *= 1.0 + rate;
    return loan * rate * growth / (growth - 1.0);
}

static void borrow(double amount) {
    int terms = 6;
    if (amount > 80.0 && clean_months < 2)
        terms = 12;
    if (debt + amount > 250.0) {
        refusals++;
        return;
    }
    debt += amount;
    balance += amount;
    printf("%d instalments of %.2f\n", terms, instalment(amount, terms));
}

static void close_month(void) {
    months++;
    if (lowest < 0.0) {
        charge(5.0 - lowest * 0.1);
        clean_months = 0;
    } else {
        clean_months++;
    }
    if (balance > 0.0)
        balance += balance * 0.01;
    debt *= 1.02;
    if (clean_months % 2 == 0 && withdrawals == 0)
        points++;
    withdrawals = 0;
    refusals = 0;
    lowest = balance;
}

int main(void) {
    char action;
    double amount;
    while (scanf(" %c %lf", &action, &amount) == 2) {
        if (action == 'd')
            deposit(amount);
        else if (action == 'w')
            withdraw(amount);
        else if (action == 'x')
            exchange(amount);
        else if (action == 'b')
            borrow(amount);
        else
            close_month();
    }
    printf("balance %.2f\n", balance);
    printf("debt %.2f\n", debt);
    printf("fees %.2f a month\n", fees / (months + 1));
    printf("%d points, %d refusals, %d clean months\n", points, refusals, clean_months);
    return 0;
}
