// Fields of `this`, references, overloads, templates and an exception.
#include <cstdio>
#include <stdexcept>

namespace bank {

int opened = 0;

enum class Kind : unsigned char { Savings = 1, Credit = 200 };

struct Named {
    const char *owner = "Ada";
};

class Account : public Named {
public:
    explicit Account(long start) : balance(start) { opened++; }

    long withdraw(const long &amount) {
        if (amount > balance)
            throw std::range_error(owner);
        balance -= amount;
        return balance;
    }

    long withdraw() { return withdraw(balance); }

private:
    long balance;
    Kind kind = Kind::Credit;
};

template <class T> T twice(T value) {
    return value + value;
}

} // namespace bank

int main() {
    bank::Account account(100);
    try {
        account.withdraw(bank::twice(15));
        account.withdraw(500);
    } catch (const std::range_error &error) {
        std::puts(error.what());
    }
    std::printf("%ld %g\n", account.withdraw(), bank::twice(0.25));
}
