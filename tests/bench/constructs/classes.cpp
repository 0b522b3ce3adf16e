// Templates, operators and inheritance.
#include <array>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>
namespace shop {
enum class Kind : char { Small = 1, Large };
template <class T> struct Stack {
    T items[4]{};
    int top = 0;
    void push(const T &item) { items[top++] = item; }
    T pop() {
        return items[--top];
    }
    explicit operator bool() const { return top > 0; }
};
struct Money {
    long cents;
    Money operator+(const Money &other) const {
        return Money{cents + other.cents};
    }
    bool operator<(Money other) const { return cents < other.cents; }
};
struct A { int a = 1; virtual int id() { return a; } };
struct B { int b = 2; virtual int other() { return b; } };
struct C : A, B {
    C(int own)
        : c(own),
          name("c" + std::to_string(own)) {
        b += own;
    }
    int other() override {
        return b + c;
    }
    int c;
    std::string name;
    static inline int made = 3;
};
std::string greet(std::string_view who, int times = 2) {
    std::string all;
    for (int i = 0; i < times; ++i) {
        std::string part(who);
        if (i == 1)
            continue;
        all += part;
    }
    return all;
}
int once(int n) {
    static const std::vector<int> table{n, n + 1};
    return table[1];
}
}
int main() {
    using namespace shop;
    int seed = SEED;
    long sum = 0;
    Stack<int> ints;
    Stack<double> reals;
    ints.push(seed);
    reals.push(seed * 1.5);
    while (ints)
        sum += ints.pop();
    sum += reals.pop();
    Money total = Money{seed} + Money{5};
    if (total < Money{7})
        sum += 40;
    C c(seed);
    B *base = &c;
    sum += base->other() + C::made;
    int (B::*method)() = &B::other;
    sum += (base->*method)();
    sum += greet("ab", seed + 1).size();
    sum += once(seed) + once(9);
    Kind kind = seed > 1 ? Kind::Large : Kind::Small;
    switch (kind) {
    case Kind::Small:
        sum += 1;
        break;
    case Kind::Large:
        sum += 2;
    }
    std::variant<int, std::string> either = seed;
    if (auto *number = std::get_if<int>(&either))
        sum += *number;
    auto shared = std::make_shared<std::array<int, 3>>();
    (*shared)[seed] = 4;
    sum += shared->at(1);
    std::unordered_map<int, Money> prices;
    prices.emplace(seed, total);
    if (auto it = prices.find(2); it != prices.end())
        sum += it->second.cents;
    int *raw = new int[3]{1, seed, 3};
    sum += raw[1];
    delete[] raw;
    std::string moved = std::move(c.name);
    sum += moved[1] + c.name.size();
    std::printf("%ld\n", sum);
}
