"""Seeds regressions in Lua and in Luau, and measures how near the answers come to them.

usage: seeded.py WHYBROKE [LUA_COUNT LUAU_COUNT]

Each regression is one mutated operator among harmless edits. Its tests are the first of the suite
that it breaks, and a few that still pass. The place to look first is right if it lies within one
statement of the mutated line. Each regression is compared with its twin, and with the good version,
where the harmless edits are its rivals. The models and the reruns are each turned off in turn.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from mutants import MAKE, PROGRAMS, Mutant, mutants

PASSING_TESTS = 4
COMPARISONS = {"twin": [], "good": ["--no-isolate"]}
# With whether there are models, and reruns.
VARIANTS = {
    "all": (True, True),
    "no models": (False, True),
    "no reruns": (True, False),
    "neither": (False, False),
}


class Result(NamedTuple):
    is_named: bool
    is_right: bool
    has_step: bool
    is_confirmed: bool
    steps: int


def is_near(tree: Path, mutant: Mutant, step: dict[str, Any]) -> bool:
    first, last = sorted([mutant.line, step["line"]])
    between = (tree / mutant.file).read_text().split("\n")[first - 1 : last - 1]
    return (
        step["file"] == str(mutant.file)
        and not any(line.startswith("}") for line in between)
        and sum(bool(re.search(r";|\b(if|while|switch)\b", line)) for line in between) <= 1
    )


def analyze(whybroke: str, tree: Path, mutant: Mutant, flags: list[str], variant: str) -> Result:
    """With no passing test and no mutated input, nothing can be learned."""
    out, (has_models, has_reruns) = tree.with_name("out"), VARIANTS[variant]
    tests = mutant.failing[:1] + mutant.passing[: PASSING_TESTS * has_models]
    command = [
        *[whybroke, "analyze", "--good", "bad", "--build", MAKE, "--same-output", "--no-reduce"],
        *["--no-impact", "--out", str(out), "--cache", str(tree.with_name("cache")), *flags],
        *([] if has_reruns else ["--no-rerun"]),
        *(f"--test=./subject {it}" for it in tests),
    ]
    result = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{mutant}: {result.stderr}")
    chain = json.loads((out / "report.json").read_text())["failures"][0]["chain"]
    named = [step for step in chain if step["look_first"]]
    return Result(
        bool(named),
        any(is_near(tree, mutant, step) for step in named),
        any(is_near(tree, mutant, step) for step in chain),
        any(step["confirmed"] for step in chain),
        len(chain),
    )


def report(name: str, results: list[Result]) -> None:
    named, right, has_step, confirmed, _ = map(sum, zip(*results, strict=True))
    print(
        f"{name:22} of {len(results)}: look first in {named}, and right in {right};"
        f" a step at the fault in {has_step}; a confirmed step in {confirmed};"
        f" median {statistics.median(it.steps for it in results)} steps",
        flush=True,
    )


def main() -> None:
    if len(sys.argv) not in (2, 4):
        sys.exit(__doc__)
    whybroke = os.path.abspath(sys.argv[1])
    counts = [int(it) for it in sys.argv[2:]] or [38, 12]
    for name, count in zip(PROGRAMS, counts, strict=True):
        results = defaultdict[str, list[Result]](list)
        with tempfile.TemporaryDirectory() as work:
            tree = Path(work, "tree")
            for _, mutant in zip(range(count), mutants(name, tree), strict=False):
                for comparison, flags in COMPARISONS.items():
                    for variant in VARIANTS:
                        result = analyze(whybroke, tree, mutant, flags, variant)
                        title = f"{name}, {comparison}, {variant}"
                        results[title].append(result)
                        print(f"{mutant.file}:{mutant.line}", title, result, file=sys.stderr)
        for title, own in results.items():
            report(title, own)


if __name__ == "__main__":
    main()
