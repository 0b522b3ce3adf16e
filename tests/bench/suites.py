"""Measures `analyze` on suites of tests that take 20 ms, of which a tenth reach the culprit.

usage: suites.py WHYBROKE [TESTS]

Each analysis has an empty cache. Its builds are of one small file, and are counted in.
"""

import os
import sys
import tempfile
from pathlib import Path

from costs import Cost, run

SOURCE = """#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static int rebate(int count) {
    return count %s 500 ? 20 : 0;
}
int main(int argc, char **argv) {
    int count = atoi(argv[1]), cents = count * 100;
    usleep(19000);
    if (count %% 10 == 0)
        cents -= count * rebate(count);
    return cents != count * (count %% 10 == 0 && count >= 500 ? 80 : 100);
}
"""


def analyze(whybroke: str, work: Path, tests: int, jobs: int) -> Cost:
    (work / "list").write_text("".join(f"./shop {it}\n" for it in range(tests)))
    return run(
        f"{whybroke} analyze --good good --bad bad --build 'cc shop.c -o shop' --test-list list"
        f" -j{jobs} --cache cache-{tests}-{jobs}",
        work,
    )


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    whybroke, tests = os.path.abspath(sys.argv[1]), int([*sys.argv, "10000"][2])
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for version, operator in (("good", ">="), ("bad", ">")):
            (work / version).mkdir()
            (work / version / "shop.c").write_text(SOURCE % operator)
            run(f"cc {version}/shop.c -o {version}-shop", work)
        serial, small = (analyze(whybroke, work, tests // 10, jobs).seconds for jobs in (1, 2))
        print(f"{tests // 10} tests: {small:.1f} s; -j2 is {serial / small:.2f} times as fast")
        cold, again = (analyze(whybroke, work, tests, 2) for _ in range(2))
        plain = "for it in good bad; do seq 0 %d | xargs -P2 -n1 ./$it-shop; done; true"
        suite = run(f"sh -c '{plain % (tests - 1)}'", work).seconds
        print(f"{tests} tests: {cold.seconds:.1f} s, and at most {cold.megabytes:.0f} MB a process")
        print(f"  {cold.seconds / suite:.2f} times the suite on both versions ({suite:.1f} s)")
        print(f"  {cold.seconds / small:.1f} times the time for a tenth of the tests")
        print(f"  an unchanged rerun: {again.seconds:.2f} s, {again.seconds / cold.seconds:.2%}")


if __name__ == "__main__":
    main()
