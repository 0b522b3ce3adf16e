"""Ranks the lines of Lua with a seeded fault: by `whybroke localize`, and by gcov with Ochiai.

usage: localize.py WHYBROKE [COUNT]

Both get the whole suite. Lines with one score count at their average rank.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from mutants import MAKE, Mutant, mutants

Scores = dict[tuple[str, int], float]


def rank(scores: Scores, mutant: Mutant) -> float:
    own = scores.get((str(mutant.file), mutant.line))
    if own is None:
        return math.inf
    above = sum(it > own for it in scores.values())
    return above + (1 + sum(it == own for it in scores.values())) / 2


def localize(whybroke: str, tree: Path, flags: list[str]) -> Scores:
    out = tree.with_name("out")
    command = [
        *[whybroke, "localize", "--build", MAKE, *flags],
        *["--tests", "tests/*.lua", "--run", "./subject {}", "--expect", "{.}.expected"],
        *["--out", str(out), "--cache", str(tree.with_name("cache"))],
    ]
    result = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    suspects = json.loads((out / "report.json").read_text())["suspects"]
    return {(it["file"], it["line"]): it["score"] for it in suspects}


def covered(copy: Path, test: Path) -> set[tuple[str, int]]:
    for counts in copy.rglob("*.gcda"):
        counts.unlink()
    subprocess.run(["./subject", test], cwd=copy, capture_output=True, timeout=60)
    command = ["gcov", "--json-format", "--stdout", *map(str, copy.rglob("*.gcda"))]
    units = subprocess.run(command, cwd=copy, capture_output=True).stdout.splitlines()
    files = [file for unit in units for file in json.loads(unit)["files"]]
    lines = ((file["file"], line) for file in files for line in file["lines"])
    return {(name, line["line_number"]) for name, line in lines if line["count"]}


def ochiai(tree: Path, mutant: Mutant) -> Scores:
    """A crash would leave gcov no counts, so a handler writes them."""
    copy = tree.with_name("coverage")
    if not copy.exists():
        shutil.copytree(tree, copy, ignore=shutil.ignore_patterns("*.o", "subject", ".git"))
        shutil.copy(Path(__file__).with_name("dump_on_crash.c"), copy)
    for source in tree.glob("src/*.c"):
        if source.read_bytes() != (copy / source.relative_to(tree)).read_bytes():
            shutil.copy(source, copy / "src")
    flags = ["CC=gcc --coverage", "LDFLAGS=dump_on_crash.c"]
    subprocess.run([*MAKE.split(), *flags], cwd=copy, check=True, capture_output=True)
    failing = Counter(line for test in mutant.failing for line in covered(copy, test))
    passing = Counter(line for test in mutant.passing for line in covered(copy, test))
    total = len(mutant.failing)
    return {it: runs / math.sqrt(total * (runs + passing[it])) for it, runs in failing.items()}


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    whybroke, count = os.path.abspath(sys.argv[1]), int([*sys.argv, "20"][2])
    ranks: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as work:
        tree = Path(work, "tree")
        for _, mutant in zip(range(count), mutants("lua", tree), strict=False):
            own = {
                "gcov + Ochiai": rank(ochiai(tree, mutant), mutant),
                "localize --no-rerun": rank(localize(whybroke, tree, ["--no-rerun"]), mutant),
                "localize": rank(localize(whybroke, tree, []), mutant),
            }
            print(f"{mutant.file}:{mutant.line}", own, file=sys.stderr)
            for method, place in own.items():
                ranks.setdefault(method, []).append(place)
    for method, places in ranks.items():
        tops = " / ".join(str(sum(it <= top for it in places)) for top in (1, 5, 10))
        print(f"{method:20} top 1 / 5 / 10: {tops} of {len(places)}")


if __name__ == "__main__":
    main()
