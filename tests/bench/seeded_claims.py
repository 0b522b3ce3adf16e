"""Seeds regressions in Lua, SQLite and Luau, and has GDB test all that whybroke says of them.

usage: seeded_claims.py WHYBROKE [PROGRAM:FIRST:COUNT...]

Each seed edits one line that the program's tests run, in the next of five ways, until a test
fails. The claims of the report are tested, and those of ten answers of `why`. It fails if one is
false. After a single seed it leaves the folders, for a closer look.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import claims
from materialize import materialize
from mutants import CASES, passes
from regression_edits import EDITS

# With -g3, GDB knows the macros by which a report names numbers.
BUILD = "make -s CFLAGS='-g3 -O0'"
ANSWERS = 10
# How many lines from a step a question may be.
NEARNESS = 12
DEFAULTS = ["lua:0:200", "sqlite:0:40", "luau:0:60"]
# The case that brings each program, and the suffix of its tests.
PROGRAMS = {
    "lua": ("lua-wrap-after-error", "lua"),
    "sqlite": ("sqlite-returning-is-null", "sql"),
    "luau": ("luau-multiple-assignment", "luau"),
}


class Program(NamedTuple):
    name: str
    # Built, at the tag `bad`.
    tree: Path
    tests: list[Path]
    # Those that the tests run, each with its file.
    lines: list[tuple[Path, int]]


def builds(tree: Path, command: str = BUILD) -> bool:
    return subprocess.run(command, shell=True, cwd=tree, capture_output=True).returncode == 0


def prepare(name: str, work: Path) -> Program:
    (case, suffix), tree = PROGRAMS[name], work / name
    materialize(CASES / case, tree)
    counted = Path(shutil.copytree(tree, work / f"{name}-counted"))
    jobs = f" -j{os.cpu_count()}"
    if not builds(tree, BUILD + jobs) or not builds(counted, "make CFLAGS=--coverage" + jobs):
        sys.exit(f"{name} does not build")
    tests = sorted(it.relative_to(tree) for it in tree.glob(f"tests/*.{suffix}"))
    tests = [it for it in tests if passes(counted, it)]
    command = ["gcov", "--json-format", "--stdout", *map(str, counted.rglob("*.gcda"))]
    units = subprocess.check_output(command, cwd=counted, stderr=subprocess.DEVNULL).splitlines()
    lines = {
        (Path(file["file"]), line["line_number"])
        for unit in units
        for file in json.loads(unit)["files"]
        for line in file["lines"]
        if line["count"] and file["file"].startswith("src/") and not file["file"].endswith(".h")
    }
    return Program(name, tree, tests, sorted(lines))


def fails(tree: Path, test: Path) -> bool:
    try:
        return not passes(tree, test)
    except subprocess.TimeoutExpired:
        return True


def seed_regression(program: Program, tree: Path, seed: int) -> tuple[Path, Path]:
    """Leaves the edit in `tree`. Returns its file, and a test that it fails."""
    chance = random.Random(f"{program.name} {seed}")
    while True:
        file, line = chance.choice(program.lines)
        text = (program.tree / file).read_text()
        edited = EDITS[seed % len(EDITS)](text.split("\n"), line - 1, chance)
        if edited:
            (tree / file).write_text("\n".join(edited))
            tests = chance.sample(program.tests, len(program.tests)) if builds(tree) else []
            if failing := next((it for it in tests if fails(tree, it)), None):
                return file, failing
            (tree / file).write_text(text)


def answers(whybroke: str, out: Path, chain: list[claims.Json], seed: int) -> list[claims.Json]:
    """Half are about the steps' own lines, and a third about an early visit."""
    chance, found = random.Random(seed), dict[str, claims.Json]()
    for _ in range(10 * ANSWERS):
        step = chance.choice(chain)
        line = step["line"] + chance.choice([0, chance.randint(-NEARNESS, NEARNESS)])
        question = f"{step['file']}:{max(line, 1)}" + chance.choice(["", "", "", "", ":1", ":2"])
        if len(found) < ANSWERS and question not in found:
            if answer := claims.ask(whybroke, out, question):
                found[question] = answer
    return list(found.values())


def try_seed(whybroke: str, program: Program, seed: int) -> Counter[str]:
    # Each worker keeps its folder, so that its builds stay warm.
    work = program.tree.with_name(f"{program.name}-{threading.get_ident()}")
    tree, out = work / "tree", work / "out"
    if not work.exists():
        shutil.copytree(program.tree, tree)
    file, test = seed_regression(program, tree, seed)
    command = [
        *[whybroke, "analyze", "--good", "bad", "--build", BUILD, "--test", f"./subject {test}"],
        *["--same-output", "--no-reduce", "--no-impact", "--timeout", "2", "-j1"],
        *["--out", str(out), "--cache", str(program.tree.with_name("cache"))],
    ]
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    counts, faults = Counter(regressions=1), [done.stderr] if done.returncode else []
    failures = [] if faults else json.loads((out / "report.json").read_text())["failures"]
    if failures and failures[0]["chain"] and failures[0]["comparison"]["with"] != "models":
        try:
            asked = answers(whybroke, out, failures[0]["chain"], seed)
            verdicts, faults = claims.check(whybroke, out, asked)
            counts += verdicts + Counter(chains=1, answers=len(asked))
        except (SystemExit, subprocess.TimeoutExpired) as error:
            faults = [f"not checked: {error}"]
    kind = EDITS[seed % len(EDITS)].__name__
    print(f"{program.name}:{seed} {kind} {file}: {dict(counts)}", *faults, sep="\n", flush=True)
    shutil.copyfile(program.tree / file, tree / file)
    return counts + Counter(faults=len(faults))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    whybroke, work = os.path.abspath(sys.argv[1]), Path(tempfile.mkdtemp())
    totals = Counter[str]()
    for name, first, count in (it.split(":") for it in sys.argv[2:] or DEFAULTS):
        program, seeds = prepare(name, work), range(int(first), int(first) + int(count))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            tried = [pool.submit(try_seed, whybroke, program, it) for it in seeds]
        own = sum((it.result() for it in tried), Counter[str]())
        print(f"{name}: {json.dumps(own, indent=2, sort_keys=True)}", flush=True)
        totals += own
    if totals["regressions"] == 1:
        print(f"The analysis is in {work}.")
    else:
        shutil.rmtree(work)
    if totals["faults"]:
        sys.exit(f"{totals['faults']} faults")


if __name__ == "__main__":
    main()
