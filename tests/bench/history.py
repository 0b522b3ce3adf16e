"""Measures `analyze` against `git bisect run`, on a generated history of 300 commits.

usage: history.py WHYBROKE [SEED]

Both get the same build and test commands, and start with nothing built or cached. Exits with 1
unless both name the commit that has the fault.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from cpu_time import cpu_seconds
from history_project import generate
from repository import git

BUILD = "make -j2"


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
