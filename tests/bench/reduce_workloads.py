#!/usr/bin/env python3
"""Write four deterministic reduction workloads: reduce_workloads.py OUT_DIR

Each OUT_DIR/<name>/ holds an input file and an executable `test`.
`test [FILE]` exits 0 when FILE still shows the failure; FILE defaults to the
input's name in the current directory. If COUNT_FILE is set, every run appends
"<exit status> <bytes>" to it, so reducers can be compared by test runs.
"""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

VOCABULARY = (
    "amber birch cedar delta ember fjord grove heath inlet jetty knoll ledge "
    "marsh north oasis plain quarry ridge shore thorn upland vale wharf yarrow"
)
WORDS = VOCABULARY.split()


class Rng:
    """A 64-bit LCG, so that output does not depend on the Python version."""

    def __init__(self, seed: int) -> None:
        self.state = seed

    def below(self, bound: int) -> int:
        self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
        return (self.state >> 33) % bound

    def words(self, count: int) -> str:
        return " ".join(WORDS[self.below(len(WORDS))] for _ in range(count))


def xml_input() -> str:
    """About 5,000 lines; one word, five elements deep, triggers the failure."""
    rng = Rng(1)
    out = ['<?xml version="1.0"?>', "<catalog>"]
    for section in range(25):
        out.append(f'  <section id="s{section}">')
        for item in range(22):
            word = "KABOOM" if (section, item) == (16, 13) else rng.words(1)
            out += [
                f'    <item id="i{section}-{item}" kind="{rng.words(1)}">',
                f"      <name>{rng.words(2)}</name>",
                f"      <price>{rng.below(10000)}</price>",
                "      <notes>",
                f"        <note>{rng.words(3)} {word} {rng.words(2)}</note>",
                f"        <note>{rng.words(4)}</note>",
                "      </notes>",
                f'      <stock count="{rng.below(100)}"/>',
                "    </item>",
            ]
        out.append("  </section>")
    out.append("</catalog>")
    return "\n".join(out) + "\n"


def lines_input() -> str:
    """2,000 distinct lines, of which eight scattered ones are all needed."""
    rng = Rng(2)
    out = [f"{number:04} {rng.words(4)}" for number in range(2000)]
    for index, position in enumerate([37, 301, 455, 868, 1013, 1390, 1702, 1961]):
        out[position] = f"needle {index + 1}"
    return "\n".join(out) + "\n"


def json_input() -> str:
    """About 100 KB; `alpha` at depth 2 and `omega` at depth 5 are both needed."""
    rng = Rng(3)

    def node(depth: int) -> dict[str, Any]:
        value: dict[str, Any] = {"id": rng.below(100000), "label": rng.words(2)}
        if depth == 5:
            value["tags"] = rng.words(2).split()
        else:
            for index in range(5 if depth < 4 else 4):
                value[f"n{index}"] = node(depth + 1)
        return value

    root = node(1)
    root["n1"]["alpha"] = True
    root["n3"]["n2"]["n4"]["n1"]["omega"] = 7
    return json.dumps(root, indent=2) + "\n"


def c_input() -> str:
    """About 400 lines; one division by a constant zero, with dependencies."""
    rng = Rng(4)
    out = [
        "typedef unsigned long word;",
        "enum { SLOTS = 8, SPARE = SLOTS - 8 };",
        "struct state {",
        "    word total;",
        "    int slot[SLOTS];",
        "};",
        "",
    ]
    for index in range(30):
        divisor = "SPARE" if index == 19 else 2 + rng.below(9)
        callee = f"step{rng.below(index)}(s, n - 1)" if index else "1"
        out += [
            f"word step{index}(struct state *s, int n)",
            "{",
            f"    word sum = {rng.below(1000)};",
            "    for (int i = 0; i < SLOTS; i++) {",
            f"        if (s->slot[i] > {rng.below(50)}) {{",
            f"            sum += s->slot[i] / {divisor};",
            "        }",
            "    }",
            "    if (n > 0)",
            f"        s->total += {callee};",
            "    return sum + s->total;",
            "}",
            "",
        ]
    return "\n".join(out)


def python_check(source: str) -> str:
    return f'python3 -I -S -c {shlex.quote(source)} "$f"'


XML_CHECK = 'grep -aq KABOOM "$f" && ' + python_check(
    """import sys, pyexpat
text = []
parser = pyexpat.ParserCreate()
parser.CharacterDataHandler = text.append
parser.Parse(open(sys.argv[1], "rb").read(), True)
sys.exit("KABOOM" not in "".join(text))"""
)

LINES_CHECK = """[ "$(grep -ax 'needle [1-8]' "$f" | sort -u | wc -l)" -eq 8 ]"""

JSON_CHECK = 'grep -aq alpha "$f" && grep -aq omega "$f" && ' + python_check(
    """import sys, json
def keys(value, depth):
    if isinstance(value, dict):
        for key, child in value.items():
            yield key, depth
            yield from keys(child, depth + 1)
found = set(keys(json.load(open(sys.argv[1], encoding="utf-8")), 1))
sys.exit(not {("alpha", 2), ("omega", 5)} <= found)"""
)

C_CHECK = """out=$(gcc -x c -std=gnu11 -fsyntax-only -Werror=implicit-int \\
        -Werror=implicit-function-declaration "$f" 2>&1) &&
    case $out in *'[-Wdiv-by-zero]'*) true ;; *) false ;; esac"""

SCRIPT = """#!/bin/sh
export LC_ALL=C
f=${{1:-{file}}}
check() {{
    {check}
}}
if check >/dev/null 2>&1; then status=0; else status=1; fi
if [ -n "$COUNT_FILE" ]; then echo "$status $(wc -c <"$f")" >>"$COUNT_FILE"; fi
exit $status
"""

WORKLOADS = [
    ("xml", "input.xml", xml_input, XML_CHECK),
    ("lines", "input.txt", lines_input, LINES_CHECK),
    ("json", "input.json", json_input, JSON_CHECK),
    ("c", "input.c", c_input, C_CHECK),
]


def write_workloads(out: Path) -> None:
    for name, file, generate, check in WORKLOADS:
        directory = out / name
        directory.mkdir(parents=True, exist_ok=True)
        (directory / file).write_bytes(generate().encode())
        script = directory / "test"
        script.write_text(SCRIPT.format(file=file, check=check))
        script.chmod(0o755)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: reduce_workloads.py OUT_DIR")
    write_workloads(Path(sys.argv[1]))
