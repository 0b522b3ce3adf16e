// Fields of `this`, references, overloads and templates.
// has: bank::Account::withdraw entry ... amount=30 ... bank::opened=1
// has: bank::Account::withdraw entry ... this->balance=100 ... this->kind=Credit ... this->owner="Ada"
// has: withdraw line ... amount=500 ... this->balance=70 ... (amount > this->balance)=true
// has: this->balance'=70
// count: 4 withdraw entry
// count: 3 withdraw exit
// count: 0 Account::Account entry ... this->balance
// has: bank::twice exit return=30
// has: bank::twice exit return=0.5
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
