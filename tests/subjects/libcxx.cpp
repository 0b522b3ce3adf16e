// The strings, containers and smart pointers of libc++, which only clang uses.
// build: clang++ -stdlib=libc++ -std=c++17 $SOURCE -o subject
// has: texts entry ... small="a\0b" small.size()=3 ... large.size()=30 ... view="ongo"
// has: texts entry ... large="xxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
// has: sizes entry ... numbers.size()=2 ... numbers[1]=4 numbers[2]=absent ... queue.size()=300
// has: sizes entry ... chain.size()=2 ... chain.front()=0.5 ... ages.size()=3 ... hashed.size()=1
// has: owners entry ... one->weight=11 ... shared->weight=12 ... maybe.value()=6
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

using namespace std;

struct Parcel {
    int weight;
};

static bool texts(const string &small, const string &large, const string_view &view) {
    return small == view || large == view;
}

static int sizes(const vector<int> &numbers, const deque<int> &queue, const list<double> &chain,
                 const map<int, int> &ages, const unordered_set<int> &hashed) {
    return numbers[1] + queue.size() + chain.size() + ages.size() + hashed.size();
}

static int owners(const unique_ptr<Parcel> &one, const shared_ptr<Parcel> &shared,
                  const optional<int> &maybe) {
    return one->weight + shared->weight + *maybe;
}

int main() {
    texts(string("a\0b", 3), string(30, 'x'), string_view("congo").substr(1));
    sizes({3, 4}, deque<int>(300, 9), {0.5, 1.5}, {{1, 2}, {3, 4}, {5, 6}}, {7});
    owners(make_unique<Parcel>(Parcel{11}), make_shared<Parcel>(Parcel{12}), 6);
}
