"""Runs whybroke on the real regressions of the corpus, and checks its answers from outside.

usage: regressions.py WHYBROKE [CASE...]

Each case starts with an empty cache. Columns:
  diff    hunks between the two versions
  twin    the culprit's patch, applied to `bad` and built here, makes the test pass
  hunks   the size of that patch, counted here with `git diff -U0`
  builds  runs of the build command, counted outside the product, the two baselines included
  fault   the first step in a function that was at fault or was later fixed
  steps   the length of the chain
  proven  steps that a rerun has confirmed
  true    claims of the report that hold under GDB
  false   those that do not, and words that no claim backs
  input   bytes of the failing test, before and after shrinking
"""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import claims
from materialize import materialize

CASES = Path(__file__).resolve().parent / "corpus" / "cases"
MAKE = ["make", f"-j{os.cpu_count()}"]


def hunks(repo: Path, *revisions: str) -> int:
    diff = subprocess.check_output(["git", "diff", "-U0", *revisions], cwd=repo)
    return sum(line.startswith(b"@@ ") for line in diff.split(b"\n"))


def cures(repo: Path, patch: Path, test: str) -> bool:
    """Applies the patch to the repository's own files, and runs the test there."""
    subprocess.run(["git", "apply", "--index", patch], cwd=repo, check=True)
    if subprocess.run(MAKE, cwd=repo, capture_output=True).returncode:
        return False
    result = subprocess.run(["./subject", test], cwd=repo, capture_output=True, timeout=600)
    expected = (repo / test).with_suffix(".expected").read_bytes()
    return result.returncode >= 0 and result.stdout == expected


def measure(whybroke: str, case: Path, work: Path) -> dict[str, object]:
    repo, out, counter = work / "repo", work / "out", work / "builds"
    materialize(case, repo)
    suffix = next(it.suffix for it in case.glob("failing.*") if it.suffix != ".expected")
    command = [
        *[whybroke, "analyze", "--good", "good", "--bad", "bad"],
        *["--out", str(out), "--cache", str(work / "cache")],
        *["--build", f"echo >> {shlex.quote(str(counter))}; {shlex.join(MAKE)}"],
        *["--tests", f"tests/*{suffix}", "--run", "./subject {}", "--expect", "{.}.expected"],
    ]
    start = time.monotonic()
    result = subprocess.run(command, cwd=repo, capture_output=True, text=True)
    seconds = round(time.monotonic() - start)
    if result.returncode:
        sys.exit(f"{case.name}: {result.stderr}")
    failure = json.loads((out / "report.json").read_text())["failures"][0]
    shrunk, chain = failure["input"], failure["chain"]
    known = json.loads((case / "case.json").read_text())
    at_fault = {*known["fault_functions"], *known["fix_functions"]}
    functions = [step["function"].split("::")[-1] for step in chain]
    verdicts, faults = claims.check(whybroke, out, [])
    print(*faults, sep="\n", end="", file=sys.stderr)
    return {
        "diff": hunks(repo, "good", "bad"),
        "twin": cures(repo, out / failure["culprit"]["patch"], f"tests/failing{suffix}"),
        "hunks": hunks(repo, "--cached"),
        "builds": counter.stat().st_size,
        "fault": next((at for at, it in enumerate(functions, 1) if it in at_fault), None),
        "steps": len(chain),
        "proven": sum(step["confirmed"] for step in chain),
        "true": verdicts["true"],
        "false": len(faults),
        "input": shrunk and f"{shrunk['bytes_before']}>{shrunk['bytes_after']}",
        "seconds": seconds,
    }


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    whybroke = os.path.abspath(sys.argv[1])
    builds: list[int] = []
    for case in [CASES / name for name in sys.argv[2:]] or sorted(CASES.iterdir()):
        with tempfile.TemporaryDirectory() as work:
            row = measure(whybroke, case, Path(work))
        if not builds:
            print(f"{'case':30}", *(f"{name:>8}" for name in row))
        print(f"{case.name:30}", *(f"{value!s:>8}" for value in row.values()), flush=True)
        builds.append(int(str(row["builds"])))
    print(f"builds: median {statistics.median(builds)}, most {max(builds)}")


if __name__ == "__main__":
    main()
