"""Ranks the lines of two programs with seeded faults: in floating point, omissions, and others.

usage: seeded_lines.py WHYBROKE [--fit] [COUNT]

Each program gets COUNT faults of each kind, 10 by default. With --fit they are other faults, and
the weights that rank those best are printed. Lines with one score count at their average rank.
"""

import itertools
import json
import math
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from seeded_faults import BUILD, KINDS, PROGRAMS, Fault, faults


class Evidence(NamedTuple):
    """A line of `whybroke-rank --evidence`."""

    predicate: float
    baseline: float
    inside: float
    beside: float
    repair: float
    rescue: float
    confirmed: float
    fact: str
    line: int


def rank(scores: dict[int, float], fault: Fault) -> float:
    own = max(scores.get(it, -1) for it in fault.lines)
    above, ties = sum(it > own for it in scores.values()), sum(it == own for it in scores.values())
    return above + (1 + ties) / 2 if own >= 0 else math.inf


def tops(ranks: list[float]) -> list[int]:
    return [sum(it <= top for it in ranks) for top in (1, 5, 10)]


def localize(whybroke: str, folder: Path, *flags: str) -> dict[int, float]:
    tests = ["--build", BUILD, "--test-list", "list", "--expect", "expected/{}"]
    command = [whybroke, "localize", *tests, "--out", "../out", "--cache", "../cache", *flags]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    report = json.loads((folder.parent / "out/report.json").read_text())
    return {it["line"]: it["score"] for it in report["suspects"]}


def evidence(whybroke: str, folder: Path) -> list[Evidence]:
    localize(whybroke, folder, "--no-rerun")
    artifacts, rows = folder.parent / "out/artifacts", folder.parent / "evidence"
    names = (folder.parent / "out/jobs/suspects.sh").read_text().split()
    inputs = [Path(it).name for it in names if it.startswith("artifacts/")][:-1]
    command = [f"{whybroke}-rank", *inputs, "bad.plan", "--evidence", str(rows), "-o", "suspects"]
    subprocess.run(command, cwd=artifacts, capture_output=True, check=True)
    found = []
    for *numbers, fact, place in map(str.split, rows.read_text().splitlines()):
        a, b, c, d, e, f, g = map(float, numbers)
        found.append(Evidence(a, b, c, d, e, f, g, fact, int(place.rsplit(":")[-1])))
    return found


def scores(rows: list[Evidence], weights: tuple[float, ...]) -> dict[int, float]:
    """The formula of `stages/rank/src/ranking.rs`."""
    repair, rescue, beside, repeat = weights

    def score(it: Evidence, repeats: int) -> float:
        floor = min(it.predicate, it.baseline)
        predicate = floor + (it.predicate - floor) * repeat**repeats
        predicates = predicate * (it.inside + beside * it.beside)
        own = (1 - repair - rescue) * predicates + repair * it.repair + rescue * it.rescue
        return (own + it.confirmed) / 2

    told: Counter[str] = Counter()
    found: dict[int, float] = {}
    for it in sorted(rows, key=lambda it: -score(it, 0)):
        if it.inside + it.beside + it.rescue > 0:
            found[it.line] = max(found.get(it.line, 0), score(it, told[it.fact]))
            told[it.fact] += 1
    return found


def fit(cases: list[tuple[Fault, list[Evidence]]]) -> None:
    """By the sum of the faults in the top one, five and ten."""
    shares = [0.1, 0.2, 0.3, 0.4, 0.5]
    grid = itertools.product(shares, [0, *shares[:3]], [0.5, 0.7, 0.85, 1], [0.7, 0.85, 0.95])
    ranks = {it: [rank(scores(rows, it), fault) for fault, rows in cases] for it in grid}
    for weights in sorted(ranks, key=lambda it: -sum(tops(ranks[it])))[:5]:
        print(f"REPAIR, RESCUE, BESIDE, REPEAT = {weights}: {tops(ranks[weights])} of {len(cases)}")


def main() -> None:
    words = [it for it in sys.argv[1:] if it != "--fit"]
    if len(words) not in (1, 2):
        sys.exit(__doc__)
    whybroke, count, fits = os.path.abspath(words[0]), int([*words, "10"][1]), "--fit" in sys.argv
    cases, ranks = [], {it: list[float]() for it in KINDS}
    for program in PROGRAMS:
        with tempfile.TemporaryDirectory() as work:
            folder = Path(work, "project")
            for fault in faults(program, int(fits), count, folder):
                if fits:
                    cases.append((fault, evidence(whybroke, folder)))
                else:
                    ranks[fault.kind].append(rank(localize(whybroke, folder), fault))
                    print(
                        f"{program}.c:{fault.line} {fault.kind}", ranks[fault.kind][-1], flush=True
                    )
    if fits:
        fit(cases)
    for kind, own in ranks.items() if not fits else []:
        print(f"{kind:16} top 1 / 5 / 10: {' / '.join(map(str, tops(own)))} of {len(own)}")


if __name__ == "__main__":
    main()
