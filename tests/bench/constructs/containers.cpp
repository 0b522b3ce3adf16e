// Containers, lambdas and exceptions.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>
struct Shape {
    int side = 2;
    virtual int area() const { return side; }
    virtual ~Shape() = default;
};
struct Square : Shape {
    explicit Square(int own) { side = own; }
    int area() const override {
        return side * side;
    }
};
struct Guard {
    int &count;
    ~Guard() {
        count += 5;
    }
};
static int risky(int n) {
    if (n > 0)
        throw std::runtime_error("no " + std::to_string(n));
    return n;
}
static std::pair<int, long> split(int n) {
    return {n / 2, n % 2};
}
int main() {
    int seed = SEED;
    int sum = 0;
    std::vector<int> items{5, 3, seed};
    items.push_back(seed + 7);
    std::sort(items.begin(), items.end());
    for (int item : items)
        sum = sum * 2 + item;
    std::unique_ptr<Shape> shape = std::make_unique<Square>(seed);
    sum += shape->area();
    int &alias = sum;
    alias += 1;
    auto add = [&sum, seed](int more) {
        sum += more + seed;
    };
    add(3);
    std::function<void(int)> call = add;
    call(4);
    try {
        Guard guard{sum};
        sum += risky(seed);
    } catch (const std::exception &error) {
        sum += error.what()[3];
    }
    std::map<std::string, int> ages{{"a", 1}};
    ages["b"] = seed;
    for (auto &[name, age] : ages)
        sum += name[0] * age;
    auto [half, rest] = split(seed + 4);
    sum += half + rest;
    std::istringstream in(std::to_string(seed * 11) + " 2.5");
    int parsed = 0;
    double real = 0;
    in >> parsed >> real;
    sum += parsed + real;
    std::optional<int> maybe;
    if (seed > 1)
        maybe = seed;
    sum += maybe.value_or(9);
    std::string text = "abc";
    text += char('0' + seed);
    sum += text.size() + text[3];
    std::cout << sum << " " << text << std::endl;
}
