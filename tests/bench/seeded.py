"""Seeds regressions in Lua and in Luau, and measures how near the answers come to them.

usage: seeded.py WHYBROKE [LUA_COUNT LUAU_COUNT]

Each regression is one mutated operator among harmless edits. Its tests are the first of the suite
that it breaks, and a few that still pass. The distance is in statements from the mutated line to
the chain's first step; one in another function counts as infinite.
"""

import json
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from materialize import materialize

CASES = Path(__file__).resolve().parent / "corpus" / "cases"
MAKE = f"make -s -j{os.cpu_count()}"
HARMLESS_EDITS = 20
PASSING_TESTS = 4
MUTATIONS = [
    (" < ", " <= "),
    (" <= ", " < "),
    (" > ", " >= "),
    (" >= ", " > "),
    (" == ", " != "),
    (" != ", " == "),
    (" + 1", " + 2"),
    (" - 1", " - 2"),
    (" && ", " || "),
]
HARMLESS = [
    (r"; (\w+)\+\+\)", r"; \1 += 1)"),
    (r"if \((\w+) == (NULL|0)\)", r"if (\2 == \1)"),
    (r"^(\s+)return (\w+);", r"\1{ (void)0; return (\2); }"),
    (r"^(static .*\) \{|\{)$", r"\1 volatile int spare = 0; spare = spare + 1;"),
]
# The case that brings each program, the suffix of its tests, and the files to edit.
PROGRAMS = {
    "lua": ("lua-wrap-after-error", "lua", "lstrlib ltablib ltable lcode lobject lutf8lib lapi"),
    "luau": ("luau-multiple-assignment", "luau", "lstrlib ltablib ltable lvmutils lnumprint"),
}


class Mutant(NamedTuple):
    file: Path
    line: int
    tests: list[Path]


class Result(NamedTuple):
    in_culprit: bool
    steps: int
    distance: float
    confirmed: bool


def passes(tree: Path, test: Path) -> bool:
    result = subprocess.run(["./subject", test], cwd=tree, capture_output=True, timeout=1)
    expected = (tree / test).with_suffix(".expected").read_bytes()
    return result.returncode >= 0 and result.stdout == expected


def builds(tree: Path) -> bool:
    return subprocess.run(MAKE.split(), cwd=tree, capture_output=True).returncode == 0


def rewrite(path: Path, line: int, text: str) -> None:
    lines = path.read_text().split("\n")
    lines[line - 1] = text
    path.write_text("\n".join(lines))


def edits(tree: Path, files: list[Path], harmless: bool) -> list[tuple[Path, int, str, str]]:
    """Each with its file, its line, and the line's text before and after."""
    rules = HARMLESS if harmless else [(re.escape(old), new) for old, new in MUTATIONS]
    found = []
    for file in files:
        lines = (tree / file).read_text().split("\n")
        for number, (before, line) in enumerate(zip(["", *lines], lines, strict=False), 1):
            code = re.split(r"/[/*]", line)[0]
            is_body = line != "{" or before.endswith(")")
            if not is_body or re.match(r"\s*(#|\*)", line) or "\\" in before + line:
                continue
            matching = [rule for rule in rules if re.search(rule[0], code)]
            found += [(file, number, line, re.sub(*rule, line, count=1)) for rule in matching]
    return found


def mutants(tree: Path, files: list[Path], suffix: str) -> Iterator[Mutant]:
    """Each is in the tree while it is yielded."""
    chance = random.Random(1)
    for file, line, _, new in chance.sample(edits(tree, files, True), HARMLESS_EDITS):
        rewrite(tree / file, line, new)
    tests = sorted(it.relative_to(tree) for it in tree.glob(f"tests/*.{suffix}"))
    if not builds(tree):
        sys.exit(f"the harmless edits do not build in {tree}")
    tests = [it for it in tests if passes(tree, it)]
    candidates = edits(tree, files, False)
    chance.shuffle(candidates)
    for file, line, old, new in candidates:
        rewrite(tree / file, line, new)
        try:
            verdicts = {it: passes(tree, it) for it in tests} if builds(tree) else {}
        except subprocess.TimeoutExpired:
            verdicts = {}
        failing = [it for it, passed in verdicts.items() if not passed]
        passing = [it for it, passed in verdicts.items() if passed]
        if failing and passing:
            yield Mutant(file, line, failing[:1] + passing[:PASSING_TESTS])
        rewrite(tree / file, line, old)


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
        *(f"--test=./subject {test}" for test in mutant.tests),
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
    for (name, (case, suffix, stems)), count in zip(PROGRAMS.items(), counts, strict=True):
        work = Path(tempfile.mkdtemp())
        tree = work / "tree"
        materialize(CASES / case, tree)
        sources = sorted(it.relative_to(tree) for it in tree.glob("src/**/*.c*"))
        files = [it for it in sources if it.stem in stems.split()]
        pairs = []
        for _, mutant in zip(range(count), mutants(tree, files, suffix), strict=False):
            pair = [analyze(whybroke, tree, mutant, flags) for flags in ([], ["--no-isolate"])]
            print(f"{mutant.file}:{mutant.line}", *pair, file=sys.stderr)
            pairs.append(pair)
        if pairs:
            report(name, [pair[0] for pair in pairs], True)
            report(f"{name} --no-isolate", [pair[1] for pair in pairs], False)
        shutil.rmtree(work)


if __name__ == "__main__":
    main()
