"""Asks `why` of every line of programs that use much of C and C++, and has GDB test the answers.

usage: construct_claims.py WHYBROKE

Each program of `constructs` has its SEED changed from 1 to 2, under GCC and under Clang. It fails
if a claim is false.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import claims

CONSTRUCTS = Path(__file__).resolve().parent / "constructs"
COMPILERS = {".c": ["gcc", "clang"], ".cpp": ["g++ -std=c++17", "clang++ -std=c++17"]}
# So many answers need more watches than a report does.
RUN_LIMIT = 80


def check(whybroke: str, source: Path, compiler: str, work: Path) -> tuple[Counter[str], list[str]]:
    text, name, out = source.read_text(), f"main{source.suffix}", work / "out"
    for version, seed in (("good", "1"), ("bad", "2")):
        (work / version).mkdir()
        (work / version / name).write_text(text.replace("SEED", seed))
    command = [
        *[whybroke, "analyze", "--good", "../good", "--build", f"{compiler} {name} -pthread -lm"],
        *["--test", "./a.out", "--same-output", "--no-impact", "--no-reduce"],
        *["--out", str(out), "--cache", str(work / "cache")],
    ]
    subprocess.run(command, cwd=work / "bad", capture_output=True, check=True)
    lines = range(1, text.count("\n") + 1)
    answers = [it for line in lines if (it := claims.ask(whybroke, out, f"{name}:{line}"))]
    return claims.check(whybroke, out, answers)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    whybroke, totals = os.path.abspath(sys.argv[1]), Counter[str]()
    claims.RUN_LIMIT = RUN_LIMIT
    for source in sorted(CONSTRUCTS.iterdir()):
        for compiler in COMPILERS[source.suffix]:
            with tempfile.TemporaryDirectory() as work:
                counts, faults = check(whybroke, source, compiler, Path(work))
            print(f"{source.name} {compiler}: {dict(counts)}", *faults, sep="\n", flush=True)
            totals += counts + Counter(faults=len(faults))
    print(dict(totals))
    if totals["faults"]:
        sys.exit(f"{totals['faults']} faults")


if __name__ == "__main__":
    main()
