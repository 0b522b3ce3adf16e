"""Analyses generated projects, and compares every answer with plain clean builds.

usage: differential.py WHYBROKE FIRST_SEED COUNT [--jobs N] [--keep DIR]

Prints a line for each seed with a wrong answer, and then exits with 1. Answers that are only
missing go to standard error. --keep leaves each seed's project, cache, commands and reports in
DIR/SEED.
"""

import argparse
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from differential_claims import REGRESSED, Analysis, Finding
from differential_oracle import Oracle
from differential_project import Design, draw_design, draw_history
from repository import ENVIRONMENT, Tree, commit, write

SECONDS = 300


def analyze(whybroke: str, design: Design, good: str, out: Path) -> int | None:
    """Returns the exit status, or None if the time ran out."""
    command = [
        *[whybroke, "analyze", "--good", good, "--build", design.build],
        *(["--configure", design.configure] if design.configure else []),
        *["--tests", "tests/*.in", "--run", design.run],
        *(["--expect", "{.}.out"] if design.by_output else []),
        *["--fail-on-regression", "--no-reduce", "-j2"],
        *["--out", str(out), "--cache", str(out.with_name("cache"))],
    ]
    project = out.with_name("project")
    with out.with_suffix(".log").open("w") as log:
        print(shlex.join(command), file=log, flush=True)
        try:
            return subprocess.call(
                command, cwd=project, env=ENVIRONMENT, stdout=log, stderr=log, timeout=SECONDS
            )
        except subprocess.TimeoutExpired:
            return None


def trial(whybroke: str, seed: int, work: Path) -> Iterator[Finding]:
    """Plays the history in one folder. For a warm cache, earlier states are analysed on the way."""
    rng = random.Random(seed)
    design = draw_design(rng)
    versions = draw_history(rng, design)
    last = len(versions) - 1
    earlier = rng.sample(range(1, last), min(last - 1, rng.choices([0, 1, 2], [5, 4, 1])[0]))
    oracle, project = Oracle(design), work / "project"
    if oracle.passing(versions[0].tree) != oracle.tests - {"tests/broken.in"}:
        sys.exit(f"seed {seed}: the good version does not build or pass; are the tools installed?")
    commits: dict[str, Tree] = {}
    for number, (subject, tree) in enumerate(versions):
        write(project, tree, versions[number - 1].tree if number else None)
        committed = number == 0 or rng.random() < 0.7
        if committed:
            commits[commit(project, subject)] = tree
        if number == last or number in earlier:
            out = work / f"out-{number}"
            status = analyze(whybroke, design, next(iter(commits)), out)
            if status in (0, REGRESSED) and (out / "report.json").exists():
                findings = list(Analysis(oracle, commits, tree, out).findings(status))
            else:
                reason = "out of time" if status is None else f"no report, exit status {status}"
                findings = [Finding("missing", "verdicts", reason)]
            cache = "warm" if any(it < number for it in earlier) else "cold"
            setting = f"{out.name}; {design.system} -O{design.level}; {cache}"
            setting += "; " + ", ".join(design.parts)
            yield from (it._replace(reason=f"{it.reason} ({setting})") for it in findings)
        if not committed and number < last:
            commits[commit(project, subject)] = tree


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    parser = argparse.ArgumentParser()
    parser.add_argument("whybroke", type=os.path.abspath)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.count)

    def run(seed: int) -> list[Finding]:
        if options.keep:
            work = options.keep.resolve() / str(seed)
            if work.exists():
                sys.exit(f"{work} exists already")
            return list(trial(options.whybroke, seed, work))
        with tempfile.TemporaryDirectory() as folder:
            return list(trial(options.whybroke, seed, Path(folder)))

    by_seed: Counter[str] = Counter()
    by_claim: Counter[tuple[str, str]] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for seed, findings in zip(seeds, pool.map(run, seeds), strict=True):
            by_claim.update((it.claim, it.outcome) for it in findings)
            worst = min(findings, key=lambda it: ["wrong", "missing", "right"].index(it.outcome))
            by_seed[worst.outcome] += 1
            line = f"seed {seed}: {worst.outcome} {worst.claim}: {worst.reason}"
            if worst.outcome == "wrong":
                again = shlex.join([sys.argv[0], sys.argv[1], str(seed), "1", "--keep", "DIR"])
                print(f"{line}; to keep its folder: python3 {again}", flush=True)
            elif worst.outcome == "missing":
                print(line, file=sys.stderr)
    totals = "{:18} {:4} right {:4} missing {:4} wrong"
    outcomes = ("right", "missing", "wrong")
    for claim in dict.fromkeys(claim for claim, _ in by_claim):
        print(totals.format(claim, *(by_claim[claim, it] for it in outcomes)))
    print(totals.format("seeds", *(by_seed[it] for it in outcomes)))
    # A program that never gives a report is never wrong, but must not pass for that.
    sys.exit(bool(by_seed["wrong"]) or not by_claim["verdicts", "right"])


if __name__ == "__main__":
    main()
