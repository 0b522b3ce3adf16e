"""Seeds ten slowdowns among harmless edits, and analyses each while a core is kept busy.

usage: slowdowns.py WHYBROKE

Exits with 1 unless nine give their hunk alone, and the harmless edits give none.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from repository import ENVIRONMENT, write

PROGRAM = (Path(__file__).parent / "workloads/ledger.c").read_text()

HARMLESS = [
    ("sum += entry->count;", "sum = sum + entry->count;"),
    ("int middle = (low + high) / 2;", "int middle = low + (high - low) / 2;"),
    ("state = state * 1103515245 + 12345;", "state = 12345 + state * 1103515245;"),
    ("size_t vowels = 0;", "size_t vowels = 0; /* of the whole text */"),
]
SLOWDOWNS = {
    "few buckets": ("BUCKETS = 4096", "BUCKETS = 16"),
    "short hash": ("for (int i = 0; word[i]; i++)", "for (int i = 0; i < 1; i++)"),
    "growth by one": ("capacity = 2 * capacity + 1;", "capacity = capacity + 16;"),
    "length in the loop": ("i < text_length; i++)", "i < strlen(text); i++)"),
    "no memo": ("if (memo[n])", "if (memo[n] && n < 3)"),
    "linear search": ("high = middle;", "high = high - 1;"),
    "no early exit": ("d * d <= n; d++", "d < n; d++"),
    "sorted twice": ("int passes = 1;", "int passes = 4;"),
    "unbuffered": ("setvbuf(log, 0, _IOFBF, 1 << 16);", "setvbuf(log, 0, _IONBF, 0);"),
    "whole buffer cleared": ("memset(scratch, 0, 64);", "memset(scratch, 0, sizeof scratch);"),
}


def analyze(whybroke: str, edits: list[tuple[str, str]]) -> tuple[list[int], str]:
    """Returns the lines of the culprit, and what was found."""
    text = PROGRAM
    for old, new in edits:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), {"good/main.c": PROGRAM, "bad/main.c": text})
        command = [
            *[whybroke, "analyze", "--good", "good", "--bad", "bad", "--slower", "1.3"],
            *["--build", "cc -O2 main.c -o app", "--test", "./app", "--no-impact", "-j1"],
            *["--out", "out", "--cache", "cache"],
        ]
        subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, check=True)
        failures = json.loads(Path(folder, "out/report.json").read_text())["failures"]
    lines = [it["line"] for own in failures for it in (own["culprit"] or {"hunks": []})["hunks"]]
    told = [[own["symptom"], *own["chain"]] for own in failures]
    return lines, "".join(f"\n    {it['text']}" for own in told for it in own)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    whybroke, right = os.path.abspath(sys.argv[1]), 0
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
        try:
            for name, edit in SLOWDOWNS.items():
                lines, told = analyze(whybroke, [*HARMLESS, edit])
                is_right = lines == [PROGRAM[: PROGRAM.index(edit[0])].count("\n") + 1]
                right += is_right
                print(f"{name}: {'right' if is_right else f'lines {lines}'}{told}", flush=True)
            blamed, told = analyze(whybroke, HARMLESS)
        finally:
            load.kill()
    print(f"{right} of {len(SLOWDOWNS)} give their hunk; the harmless edits give {blamed}{told}")
    sys.exit(right < 9 or bool(told))


if __name__ == "__main__":
    main()
