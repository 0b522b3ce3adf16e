"""Seeds faults of three kinds in two small programs, and makes their tests."""

import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

WORKLOADS = Path(__file__).resolve().parent / "workloads"
PROGRAMS = ["survey", "account"]
BUILD = "cc main.c -o program -lm"
TESTS = 40

# A pattern in one line, and what takes its place.
OPERATORS = [(r" \+= ", " = "), (" -= ", " = "), (r" \+= ", " -= "), (" -= ", " += ")]
OPERATORS += [(r" \+ ", " - "), (" - ", " + "), (r" \* ", " / "), (" / ", " * "), (r" \*= ", " = ")]
CONDITIONS = [(" < ", " <= "), (" <= ", " < "), (" > ", " >= "), (" >= ", " > "), (" == ", " != ")]
KINDS = {
    "floating point": [*OPERATORS, (r"fabs\(", "("), (r"\b(\d+\.\d+)", r"(\1 + 0.5)")],
    "omission": [
        (r"^\s+(?!return|double|int|char|put|print)[a-z].*;$", ""),
        (r" (&&|\|\|) [^&|]*(\)( \{)?)$", r"\2"),
    ],
    "other": [
        *OPERATORS,
        *CONDITIONS,
        (" && ", " || "),
        (r"(?<![\w.%])(\d+)(?![\w.])", r"(\1 + 1)"),
    ],
}


class Fault(NamedTuple):
    kind: str
    line: int
    # Missing code counts at either neighbour.
    lines: list[int]
    source: str


def test_command(program: str, draw: random.Random) -> str:
    if program == "account":
        actions = draw.choices("ddwwwxbmm", k=draw.randint(1, 12))
        text = " ".join(f"{it} {draw.choice([10, 20, 50, 80, 100, 150])}" for it in actions)
        return f"echo {text} | ./program"
    numbers = [-999, -6, 0, 1, 2, 2.5, 4, 7, 9.5, 12, 21, 25]
    text = " ".join(map(str, draw.choices(numbers, k=2 * draw.randint(1, 8))))
    return f"echo {text} | ./program {''.join(draw.sample('mdfht', draw.randint(1, 3)))}"


def outputs(source: str, commands: list[str], folder: Path) -> list[bytes] | None:
    (folder / "main.c").write_text(source)
    if subprocess.run(BUILD.split(), cwd=folder, capture_output=True).returncode:
        return None
    script = "".join(f"{it} || exit; printf '\\0'\n" for it in commands)
    done = subprocess.run(["timeout", "2", "sh", "-c", script], cwd=folder, capture_output=True)
    (folder / "program").unlink()
    return None if done.returncode else done.stdout.split(b"\0")[:-1]


def candidates(source: str, kind: str) -> list[Fault]:
    lines = source.split("\n")
    reals = {
        name for it in re.findall(r"double ([^;=()]*)", source) for name in re.findall(r"\w+", it)
    }
    code = [n for n, it in enumerate(lines, 1) if re.match(r"\s+(?!\}? ?else( \{)?$)[^\s}]", it)]
    found = []
    for place, number in enumerate(code):
        line = lines[number - 1]
        is_real = bool(reals & set(re.findall(r"\w+", line))) and "printf" not in line
        if kind != "omission" and is_real != (kind == "floating point") or '"' in line:
            continue
        for pattern, other in KINDS[kind]:
            if re.search(pattern, line):
                new = re.sub(pattern, other, line, count=1)
                places = [number] if new else [code[place - 1], *code[place + 1 : place + 2]]
                # The body of an `if` leaves an empty statement, or the next would take its place.
                text = "\n".join([*lines[: number - 1], new or ";", *lines[number:]])
                found.append(Fault(kind, number, places, text))
    return found


def faults(program: str, seed: int, count: int, folder: Path) -> Iterator[Fault]:
    """`count` of each kind. Each is in `folder`, with the tests, while it is yielded."""
    source, draw = (WORKLOADS / f"{program}.c").read_text(), random.Random(seed)
    commands = [test_command(program, draw) for _ in range(TESTS)]
    (folder / "expected").mkdir(parents=True)
    (folder / "list").write_text("".join(f"{it}\n" for it in commands))
    right = outputs(source, commands, folder) or []
    for number, output in enumerate(right, 1):
        (folder / "expected" / str(number)).write_bytes(output)
    for kind in KINDS:
        # Even and odd seeds share no candidate, so a fit on one says nothing of the other.
        own, left = candidates(source, kind)[seed % 2 :: 2], count
        draw.shuffle(own)
        for fault in own:
            seen = outputs(fault.source, commands, folder) if left else None
            if seen and 0 < sum(a != b for a, b in zip(seen, right, strict=True)) < TESTS:
                left -= 1
                yield fault
