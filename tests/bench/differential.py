"""Analyses generated projects, by default and with --plain, and checks each answer by hand.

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

from differential_claims import REGRESSED, Analysis, Finding, judged
from differential_oracle import Oracle
from differential_project import draw_design, draw_history
from differential_setup import draw_setup
from differential_site import Site, site_in
from repository import Tree, commit, write

SECONDS = 300
MODES = {"plain": ["--plain"], "default": []}


def cache_folder(site: Site) -> Path:
    work, kind = site.project.parent, site.design.setup.cache
    if kind == "link" and not (work / "caches").exists():
        (work / "elsewhere").mkdir()
        (work / "caches").symlink_to("elsewhere")
    return (site.shared if kind == "memory" else work / "caches") / "whybroke"


def analyze(whybroke: str, site: Site, good: str, mode: str, out: Path) -> int | None:
    """Returns the exit status, or None if the time ran out."""
    design = site.design
    command = [
        *[whybroke, "analyze", *MODES[mode], "--good", good, "--build", design.build],
        *(["--configure", design.configure] if design.configure else []),
        *["--tests", "tests/*.in", "--run", design.run],
        *(["--expect", "{.}.out"] if design.by_output else []),
        *["--fail-on-regression", "--no-reduce", "-j2"],
        *["--out", str(out), "--cache", str(cache_folder(site))],
    ]
    with out.with_suffix(".log").open("w") as log:
        print(shlex.join(command), file=log, flush=True)
        try:
            return subprocess.call(
                command,
                cwd=site.project,
                env=site.environment,
                stdout=log,
                stderr=log,
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            return None


def checked(whybroke: str, site: Site, mode: str, analysis: Analysis) -> Iterator[Finding]:
    before = site.products()
    status = analyze(whybroke, site, next(iter(analysis.commits)), mode, analysis.out)
    if status in (0, REGRESSED) and (analysis.out / "report.json").exists():
        yield from analysis.findings(status)
    else:
        reason = "out of time" if status is None else f"no report, exit status {status}"
        yield Finding("missing", "verdicts", reason)
    after, oracle = site.products(), analysis.oracle
    changed = [it for it in before | after if before.get(it) != after.get(it)]
    if changed and mode == "plain":
        # With no watch the builds write where they do by hand, and the bad version's comes last.
        differing = set(filter(site.passes, oracle.tests)) ^ oracle.passing(analysis.bad)
        yield judged("own files", [f"{it} runs another version" for it in differing])
    elif before:
        yield judged("own files", [f"{it} has changed" for it in changed])


def trial(whybroke: str, seed: int, work: Path) -> Iterator[Finding]:
    """Plays the history in one folder. For a warm cache, earlier states are analysed on the way."""
    rng = random.Random(seed)
    design = draw_design(rng, draw_setup(rng))
    versions = draw_history(rng, design)
    last = len(versions) - 1
    earlier = rng.sample(range(1, last), min(last - 1, rng.choices([0, 1, 2], [5, 4, 1])[0]))
    # No part has the number -1, so that none is barred.
    barrable = len(design.parts) if design.setup.gate or design.setup.header else 0
    oracles = [Oracle(design, it) for it in range(-1, barrable)]
    if oracles[0].passing(versions[0].tree) != oracles[0].tests - {"tests/broken.in"}:
        sys.exit(f"seed {seed}: the good version does not build or pass; are the tools installed?")
    commits: dict[str, Tree] = {}
    with site_in(work, design) as site:
        for number, (subject, tree, is_committed) in enumerate(versions):
            write(site.project, tree, versions[number - 1].tree if number else None)
            if is_committed:
                commits[commit(site.project, subject)] = tree
            if number == last or number in earlier:
                oracle = rng.choice(oracles)
                site.bar(oracle.barred)
                if design.setup.leaves_the_tree:
                    site.build()
                cache = "warm" if any(it < number for it in earlier) else "cold"
                for mode in MODES if number == last else ["default"]:
                    analysis = Analysis(oracle, commits, tree, work / f"{mode}-{number}")
                    setting = f"{analysis.out.name}; {cache}; {design.system} -O{design.level}; "
                    setting += f"{', '.join(design.parts)}; {design.setup}"
                    for it in checked(whybroke, site, mode, analysis):
                        yield Finding(it.outcome, f"{mode} {it.claim}", f"{it.reason} ({setting})")
            if not is_committed and number < last:
                commits[commit(site.project, subject)] = tree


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
    totals = "{:26} {:4} right {:4} missing {:4} wrong"
    outcomes = ("right", "missing", "wrong")
    for claim in sorted({claim for claim, _ in by_claim}):
        print(totals.format(claim, *(by_claim[claim, it] for it in outcomes)))
    print(totals.format("seeds", *(by_seed[it] for it in outcomes)))
    # A program that never gives a report is never wrong, but must not pass for that.
    has_answered = all(by_claim[f"{it} verdicts", "right"] for it in MODES)
    sys.exit(bool(by_seed["wrong"]) or not has_answered)


if __name__ == "__main__":
    main()
