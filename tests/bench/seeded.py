"""Seeds regressions in Lua and in Luau, and measures how near the answers come to them.

usage: seeded.py WHYBROKE [LUA_COUNT LUAU_COUNT]

Each regression is one mutated operator among harmless edits. Its tests are the first of the suite
that it breaks, and a few that still pass. The distance is in statements from the mutated line to
the chain's first step; one in another function counts as infinite.
"""

import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from mutants import MAKE, PROGRAMS, Mutant, mutants

PASSING_TESTS = 4


class Result(NamedTuple):
    in_culprit: bool
    steps: int
    distance: float
    confirmed: bool


def distance(source: Path, mutated: int, step: int) -> float:
    between = source.read_text().split("\n")[min(mutated, step) - 1 : max(mutated, step) - 1]
    if any(line.startswith("}") for line in between):
        return math.inf
    return sum(bool(re.search(r";|\b(if|while|switch)\b", line)) for line in between)


def analyze(whybroke: str, tree: Path, mutant: Mutant, flags: list[str]) -> Result:
    out = tree.with_name("out")
    command = [
        *[whybroke, "analyze", "--good", "bad", "--build", MAKE, "--same-output", "--no-reduce"],
        *["--out", str(out), "--cache", str(tree.with_name("cache")), *flags],
        *(f"--test=./subject {it}" for it in mutant.failing[:1] + mutant.passing[:PASSING_TESTS]),
    ]
    result = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{mutant}: {result.stderr}")
    failure = json.loads((out / "report.json").read_text())["failures"][0]
    hunks = (failure["culprit"] or {"hunks": []})["hunks"]
    own = [it for it in hunks if it["file"] == str(mutant.file)]
    chain = failure["chain"]
    first = next((it["line"] for it in chain[:1] if it["file"] == str(mutant.file)), None)
    return Result(
        any(it["line"] <= mutant.line < it["line"] + it["lines"] for it in own),
        len(chain),
        distance(tree / mutant.file, mutant.line, first) if first else math.inf,
        any(step["confirmed"] for step in chain),
    )


def report(name: str, results: list[Result], isolated: bool) -> None:
    culprits = f"{sum(it.in_culprit for it in results)} in the culprit; " if isolated else ""
    steps, distances = [it.steps for it in results], [it.distance for it in results]
    print(
        f"{name:18} {len(results)} regressions; {culprits}median {statistics.median(steps)} steps,"
        f" most {max(steps)}; median distance {statistics.median(distances)},"
        f" {sum(it <= 1 for it in distances)} within 1;"
        f" {sum(it.confirmed for it in results)} with a confirmed step",
        flush=True,
    )


def main() -> None:
    if len(sys.argv) not in (2, 4):
        sys.exit(__doc__)
    whybroke = os.path.abspath(sys.argv[1])
    counts = [int(it) for it in sys.argv[2:]] or [38, 12]
    for name, count in zip(PROGRAMS, counts, strict=True):
        work = Path(tempfile.mkdtemp())
        tree = work / "tree"
        pairs = []
        for _, mutant in zip(range(count), mutants(name, tree), strict=False):
            pair = [analyze(whybroke, tree, mutant, flags) for flags in ([], ["--no-isolate"])]
            print(f"{mutant.file}:{mutant.line}", *pair, file=sys.stderr)
            pairs.append(pair)
        if pairs:
            report(name, [pair[0] for pair in pairs], True)
            report(f"{name} --no-isolate", [pair[1] for pair in pairs], False)
        shutil.rmtree(work)


if __name__ == "__main__":
    main()
