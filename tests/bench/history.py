"""Measures `analyze` against `git bisect run`, on a generated history of 300 commits.

usage: history.py WHYBROKE [SEED]

Both get the same build and test commands, and start with nothing built or cached. Exits with 1
unless both name the commit that has the fault.
"""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from history_project import generate
from repository import ENVIRONMENT, git

BUILD = "make -j2"
PR_SET_CHILD_SUBREAPER = 36


def cpu_seconds(command: list[str], folder: Path) -> float:
    """Counts all descendants, also those that outlive their parent, as in a build that is ended."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)):
        sys.exit("cannot adopt orphaned processes, and so cannot count their time")
    before = os.times()
    result = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} failed: {result.stderr}")
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    whybroke, seed = os.path.abspath(sys.argv[1]), int([*sys.argv, "0"][2])
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        project, clone = work / "project", work / "clone"
        history = generate(project, seed)

        git(work, "clone", "--quiet", str(project), str(clone))
        git(clone, "bisect", "start", history.bad, history.good)
        script = f"{BUILD} || exit 125; {history.test}"
        bisect = cpu_seconds(["git", "bisect", "run", "sh", "-c", script], clone)
        bisected = git(clone, "rev-parse", "refs/bisect/bad")
        print(f"git bisect run: {bisect:.1f} CPU seconds, names {bisected:.10}", flush=True)

        command = [
            *[whybroke, "analyze", "--good", history.good, "--bad", history.bad],
            *["--build", BUILD, "--test", history.test, "-j2"],
            *["--out", str(work / "out"), "--cache", str(work / "cache")],
        ]
        ours = cpu_seconds(command, project)
        report = json.loads((work / "out/report.json").read_text())
    commits = [(it["culprit"] or {}).get("commit") for it in report["failures"]]
    named = next(filter(None, commits), "no commit")
    print(f"whybroke: {ours:.1f} CPU seconds, names {named:.10}, {report['work']['builds']} builds")
    print(f"  {ours / bisect:.2f} times the CPU seconds of git bisect run")
    if not all(history.faulty.startswith(it) for it in (bisected, named)):
        sys.exit(f"the fault is in {history.faulty:.10}")


if __name__ == "__main__":
    main()
