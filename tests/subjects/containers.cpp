// The standard library's strings, containers and smart pointers.
// build: $CC -std=c++17 $SOURCE -o subject
// has: texts entry ... padded="a\0b" padded.size()=3 ... view="ongo" view.size()=4
// has: sequences entry ... numbers.size()=2 ... numbers[0]=3 numbers[1]=4 numbers[2]=absent
// has: sequences entry ... names.size()=1 ... names[0]="Ada" names[0].size()=3
// has: sequences entry ... queue.size()=300 ... queue[0]=9
// has: sequences entry ... chain.size()=2 ... chain.front()=0.5
// has: tables entry ... ages.size()=2 ... seen.size()=1 ... hashed.size()=1
// has: tables entry ... ages.begin()->first="Ada" ... *seen.begin()=7
// has: owners entry ... nothing=null ... maybe.has_value()=true maybe.value()=6
// has: owners entry ... one->weight=11 ... shared->weight=12
// has: sequences returned numbers.size()=3 ... numbers[2]=5
// has: numbers[1]=4
// has: ->weight=11
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

using namespace std;

struct Parcel {
    int weight;
};

static bool texts(const string &padded, const string_view &view) { return padded == view; }

static int sequences(vector<int> &numbers, const vector<string> &names, const deque<int> &queue,
                     const list<double> &chain) {
    numbers.push_back(5);
    return numbers[1] + names.size() + queue.size() + chain.size();
}

static int tables(const map<string, int> &ages, const set<long> &seen,
                  const unordered_map<int, int> &hashed) {
    return ages.size() + seen.size() + hashed.size();
}

static int owners(const unique_ptr<Parcel> &one, const shared_ptr<Parcel> &shared,
                  const unique_ptr<int> &nothing, const optional<int> &maybe) {
    return one->weight + shared->weight + !nothing + *maybe;
}

int main() {
    vector<int> numbers{3, 4};
    texts(string("a\0b", 3), string_view("congo").substr(1));
    sequences(numbers, {"Ada"}, deque<int>(300, 9), {0.5, 1.5});
    tables({{"Ada", 36}, {"Bo", 2}}, {7}, {{1, 2}});
    owners(make_unique<Parcel>(Parcel{11}), make_shared<Parcel>(Parcel{12}), nullptr, 6);
}
