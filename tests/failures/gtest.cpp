// edit: * 2 => * 3
//
// flags: -lgtest -lgtest_main
// symptom: status
// says: Which is: 9
// step: twice returns 9
// step: a check fails ... Which is: 9
#include <gtest/gtest.h>

static int twice(int number) {
    return number * 2;
}

TEST(Twice, OfThree) {
    EXPECT_EQ(twice(3), 6);
}
