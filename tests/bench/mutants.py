"""Seeds faults in Lua and in Luau: one mutated operator among harmless edits."""

import os
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from materialize import materialize

CASES = Path(__file__).resolve().parent / "corpus" / "cases"
MAKE = f"make -s -j{os.cpu_count()}"
HARMLESS_EDITS = 20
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
    failing: list[Path]
    passing: list[Path]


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


def mutants(program: str, tree: Path) -> Iterator[Mutant]:
    """Puts the program in `tree`. Each mutant is there, built, while it is yielded."""
    case, suffix, stems = PROGRAMS[program]
    materialize(CASES / case, tree)
    sources = sorted(it.relative_to(tree) for it in tree.glob("src/**/*.c*"))
    files = [it for it in sources if it.stem in stems.split()]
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
            yield Mutant(file, line, failing, passing)
        rewrite(tree / file, line, old)
