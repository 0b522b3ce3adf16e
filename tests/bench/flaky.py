"""Bisects seeded flaky regressions over 200 commits, against git-bayesect.

usage: flaky.py WHYBROKE [COUNT]

COUNT histories, 100 by default, have a commit that raises the rate of failure to between 5% and
90%; in one of four it was a sixth of that before. As many have a flaky test and no regression.
Exits with 1 if a commit is wrong in more than one case of 50, or an alarm false in one of 100.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repository import ENVIRONMENT, Tree, git

COMMITS, FILES, FUNCTIONS = 200, 6, 5
CONFIDENCE = 0.99
PEER = "git-bayesect==1.2"

# Each run adds a byte to the file in the argument, and draws its number from the size.
MAIN = """#include <stdio.h>
%s
int main(int count, char **words) {
    FILE *coin = fopen(words[1], "a");
    fputc(0, coin);
    unsigned long draw = (ftell(coin) + %dUL) * 0x9e3779b97f4a7c15UL;
    draw = (draw ^ draw >> 30) * 0xbf58476d1ce4e5b9UL;
    draw = (draw ^ draw >> 27) * 0x94d049bb133111ebUL;
    return (draw ^ draw >> 31) %% 1000 < %s;
}
"""
MAKEFILE = "app: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n"

# The loop of `git bayesect run`, with the same rates and no checkout. The newest commit is 0.
PEER_LOOP = """
import json, random, sys
from git_bayesect import Bisector
commits, confidence, cases = json.load(sys.stdin)
for seed, fault, good, bad in cases:
    draw, bisector, runs, moves, last = random.Random(seed), Bisector([1.0] * commits), 0, 0, None
    while bisector.distribution.max() < confidence:
        index = bisector.select()
        bisector.record(index, draw.random() < (bad if index <= fault else good))
        runs, moves, last = runs + 1, moves + (index != last), index
    print(json.dumps([int(bisector.distribution.argmax()) == fault, runs, moves]))
"""


@dataclass
class Case:
    seed: int
    fault: int
    good: float
    bad: float


def versions(case: Case) -> list[Tree]:
    """The test calls a quarter of the functions. Every commit edits one of all."""
    draw = random.Random(case.seed)
    names = [f"f{file}_{number}" for file in range(FILES) for number in range(FUNCTIONS)]
    called = draw.sample(names, len(names) // 4)
    salts, shares = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
    shares[called[0]] = round(1000 * case.good)
    declarations = "".join(f"int {it}(void);" for it in called)
    main = MAIN % (declarations, case.seed << 24, " + ".join(f"{it}()" for it in called))
    trees = []
    for number in range(COMMITS + 1):
        name = draw.choice(called if number == case.fault else names)
        salts[name] = number
        if number == case.fault:
            shares[name] += round(1000 * (case.bad - case.good))
        tree = {"Makefile": MAKEFILE, "main.c": main}
        for it in names:
            body = f"int {it}(void) {{\n    int {it}_salt = {salts[it]};\n"
            body += f"    return {shares[it]} + 0 * {it}_salt;\n}}\n"
            tree[f"{it[:2]}.c"] = tree.get(f"{it[:2]}.c", "") + body
        trees.append(tree)
    return trees


def make_history(folder: Path, trees: list[Tree]) -> None:
    stream = ""
    for before, tree in zip([{}, *trees], trees, strict=False):
        stream += "commit refs/heads/main\ncommitter B <b@example.com> 0 +0000\ndata 4\nedit\n"
        for name, text in tree.items():
            if before.get(name) != text:
                stream += f"M 644 inline {name}\ndata {len(text)}\n{text}\n"
    git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    command = ["git", "fast-import", "--quiet"]
    subprocess.run(command, cwd=folder, env=ENVIRONMENT, input=stream, text=True, check=True)


def analyze(whybroke: str, case: Case) -> tuple[dict[str, Any], str]:
    """Returns the report, and the faulty commit."""
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project")
        project.mkdir()
        make_history(project, versions(case))
        command = [
            *[whybroke, "analyze", "--good", f"main~{COMMITS}", "--bad", "main", "--build", "make"],
            *["--test", f"./app {folder}/coin", "--flaky", "--commit-only", "-j1"],
            *["--out", f"{folder}/out", "--cache", f"{folder}/cache"],
        ]
        subprocess.run(command, cwd=project, env=ENVIRONMENT, capture_output=True, check=True)
        report = json.loads(Path(folder, "out/report.json").read_text())
        return report, git(project, "rev-parse", f"main~{COMMITS - case.fault}")


def peer(cases: list[Case]) -> list[list[int]]:
    """For each case: whether the commit is right, the runs, and the changes of commit."""
    given = [[it.seed, COMMITS - it.fault, it.good, it.bad] for it in cases]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([f"{folder}/bin/pip", "install", "--quiet", PEER], check=True)
        lines = subprocess.check_output(
            [f"{folder}/bin/python", "-W", "ignore", "-c", PEER_LOOP],
            input=json.dumps([COMMITS, CONFIDENCE, given]),
            text=True,
        )
    return [json.loads(it) for it in lines.splitlines()]


def seeded(seed: int, regresses: bool) -> Case:
    draw = random.Random(seed)
    bad = round(draw.uniform(0.05, 0.9), 3)
    good = round(bad / 6, 3) if seed % 4 == 0 else 0.0
    return Case(seed, draw.randint(1, COMMITS), good if regresses else bad, bad)


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    whybroke, count = os.path.abspath(sys.argv[1]), int([*sys.argv, "100"][2])
    cases = [seeded(it, regresses=True) for it in range(count)]
    steady = [seeded(count + it, regresses=False) for it in range(count)]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda it: analyze(whybroke, it), cases + steady))
    right = wrong = runs = first_runs = builds = 0
    for case, (report, commit) in zip(cases, results, strict=False):
        failure: dict[str, Any] = next(iter(report["failures"]), {})
        named = (failure.get("introduced") or {}).get("commit")
        right, wrong = right + (named == commit), wrong + (named not in (commit, None))
        if named != commit:
            print(f"{case}: names {named}; {report['warnings']}")
        runs, builds = runs + report["work"]["test_runs"], builds + report["work"]["builds"]
        first_runs += sum(it[1] for it in (failure.get("rates") or {}).values() if it)
    alarms = 0
    for case, (report, _) in zip(steady, results[count:], strict=True):
        for failure in report["failures"]:
            alarms += 1
            print(f"{case}: false alarm at {failure['rates']}")
    peer_right, peer_runs, moves = (sum(it) for it in zip(*peer(cases), strict=True))
    print(f"whybroke: {right} right and {wrong} wrong of {count}, {runs} runs, {builds} builds")
    print(f"  {first_runs} of those runs show that there is a regression")
    print(f"git-bayesect: {peer_right} right, {peer_runs} runs, {moves} changes of commit")
    print(f"  runs: {runs / peer_runs:.2f} times, {(runs - first_runs) / peer_runs:.2f} to bisect")
    print(f"no regression: {alarms} false alarms of {count}")
    sys.exit(50 * wrong > max(count, 50) or 100 * alarms > max(count, 100))


if __name__ == "__main__":
    main()
