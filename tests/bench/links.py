"""Analyses generated C programs, and compares each link of the chain with the true dependences.

usage: links.py WHYBROKE [COUNT [FIRST_SEED]] [--jobs N] [--keep DIR]

Prints a line for each false link and each broken chain, and then exits with 1. The defaults are
1000 programs from seed 0, two at a time. --keep leaves each seed's programs, outputs, command and
report in DIR/SEED.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from links_judge import LINKS, Judge, Step
from links_mutation import KINDS, Pair, draw_pair
from links_source import FILE, source
from repository import ENVIRONMENT, write

SECONDS = 120
BUILD = f"gcc -g -O0 -o prog {FILE}"
# How many random pairs of lines are judged in each program, to show how strict the judge is.
GUESSES = 10


class Outcome(NamedTuple):
    faults: list[str]
    counts: Counter[str]


class NoChain(Exception):
    """The analysis gave no chain to judge."""


def prepare(pair: Pair, seed: int, work: Path) -> None:
    """Writes both versions, and checks that gcc's builds print what the evaluator did."""
    for name, program, run in ("good", pair.good, pair.passing), ("bad", pair.bad, pair.failing):
        write(work / name, {FILE: source(program), "expected": pair.passing.output})
        binary = work / f"{name}.bin"
        subprocess.check_call(["gcc", "-w", "-O0", "-o", binary, work / name / FILE])
        output = subprocess.check_output([binary], text=True, timeout=SECONDS)
        (work / f"{name}.out").write_text(output)
        if output != run.output:
            sys.exit(f"seed {seed}: the evaluator and gcc disagree on the {name} version")


def analyze(whybroke: str, work: Path) -> list[Step]:
    command = [
        *[whybroke, "analyze", "--good", "good", "--bad", "bad", "--build", BUILD],
        *["--test", "./prog", "--expect", "expected", "--no-reduce", "--no-rerun", "--no-impact"],
        *["-j1", "--out", "out", "--cache", str(work / "cache")],
    ]
    with (work / "analyze.log").open("w") as log:
        print(shlex.join(command), file=log, flush=True)
        try:
            status = subprocess.call(
                command, cwd=work, env=ENVIRONMENT, stdout=log, stderr=log, timeout=SECONDS
            )
        except subprocess.TimeoutExpired:
            raise NoChain("out of time") from None
    report = work / "out" / "report.json"
    if status or not report.exists():
        raise NoChain(f"no report, exit status {status}")
    failures = json.loads(report.read_text())["failures"]
    if len(failures) != 1:
        raise NoChain(f"the report has {len(failures)} failures")
    chain = failures[0]["chain"]
    return [Step(*(it[field] for field in Step._fields)) for it in chain]


def guesses(judge: Judge, rng: random.Random) -> Counter[str]:
    """Counts the links that the judge would accept between random lines that ran."""
    counts: Counter[str] = Counter()
    for _ in range(GUESSES):
        cause, effect = rng.sample(sorted(judge.graph.operations), 2)
        reached = judge.graph.reach(cause)
        counts.update(f"guessed {name}" for name, it in LINKS.items() if (effect, it) in reached)
    return counts


def trial(whybroke: str, seed: int, work: Path) -> Outcome:
    pair = draw_pair(seed)
    prepare(pair, seed, work)
    judge = Judge(pair)
    try:
        chain = analyze(whybroke, work)
        gap = judge.gap(chain)
    except NoChain as reason:
        chain, gap = [], str(reason)
    faults = [f"false link: {it}" for it in judge.false_links(chain)]
    counts = Counter({pair.kind: 1, "steps": len(chain), "false": len(faults)})
    counts.update(f"link {it.link}" for it in chain if it.link)
    if gap:
        faults.append(f"broken chain: {gap}")
        counts["broken"] += 1
    counts.update(guesses(judge, random.Random(seed)))
    return Outcome([f"seed {seed} ({pair.kind}): {it}" for it in faults], counts)


def print_totals(totals: Counter[str], programs: int) -> None:
    links = dict.fromkeys(LINKS, 0)
    links |= {name.split()[1]: count for name, count in totals.items() if name.startswith("link ")}
    shares = (f"{totals[f'guessed {it}'] / (programs * GUESSES):.0%} as {it}" for it in LINKS)
    print(f"programs       {programs}:", ", ".join(f"{totals[it]} {it}" for it in KINDS))
    print(f"steps          {totals['steps']}")
    print(f"links          {sum(links.values())}:", ", ".join(f"{links[it]} {it}" for it in links))
    print(f"false links    {totals['false']}")
    print(f"broken chains  {totals['broken']}")
    print("random pairs of lines that would pass:", ", ".join(shares))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    parser = argparse.ArgumentParser()
    parser.add_argument("whybroke", type=os.path.abspath)
    parser.add_argument("count", type=int, nargs="?", default=1000)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    if options.count < 1:
        parser.error("COUNT must be at least 1")
    seeds = range(options.first_seed, options.first_seed + options.count)

    def run(seed: int) -> Outcome:
        if options.keep:
            work = options.keep.resolve() / str(seed)
            if work.exists():
                sys.exit(f"{work} exists already")
            return trial(options.whybroke, seed, work)
        with tempfile.TemporaryDirectory() as folder:
            return trial(options.whybroke, seed, Path(folder))

    totals: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for faults, counts in pool.map(run, seeds):
            totals.update(counts)
            for fault in faults:
                print(fault, flush=True)
    print_totals(totals, options.count)
    if totals["false"] or totals["broken"]:
        again = shlex.join([sys.argv[0], sys.argv[1], "1", "SEED", "--keep", "DIR"])
        sys.exit(f"to keep a seed's folder: python3 {again}")


if __name__ == "__main__":
    main()
