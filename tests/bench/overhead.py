"""Measures a whole analysis of a six-line program, in builds of that program.

usage: overhead.py WHYBROKE

Each analysis starts with an empty cache. Exits with 1 unless each finds a culprit and a chain.
"""

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from cpu_time import cpu_seconds
from repository import commit, write

ROUNDS = 15
BUILD = "cc main.c -o app"
SOURCE = """#include <stdio.h>
int main(void) {
    int answer = 6 * 7;
    printf("%d\\n", answer);
    return answer != 42;
}
"""


def ratio(whybroke: str, work: Path) -> float:
    project = work / "project"
    write(project, {"main.c": SOURCE, ".gitignore": "/app\n"})
    good = commit(project, "Print the answer")
    write(project, {"main.c": SOURCE.replace("* 7", "* 9")})
    command = [
        *[whybroke, "analyze", "--good", good, "--build", BUILD, "--test", "./app", "-j2"],
        *["--out", str(work / "out"), "--cache", str(work / "cache")],
    ]
    analysis = cpu_seconds(command, project)
    [failure] = json.loads((work / "out/report.json").read_text())["failures"]
    if not (failure["culprit"] and failure["chain"]):
        sys.exit("the analysis has found no culprit or no chain")
    return analysis / cpu_seconds(["sh", "-c", BUILD], project)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    ratios = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            ratios.append(ratio(os.path.abspath(sys.argv[1]), Path(folder)))
    print(f"an analysis costs {statistics.median(ratios):.1f} builds, the median of {ROUNDS}")


if __name__ == "__main__":
    main()
