"""Measures the CPU time of a command."""

import contextlib
import ctypes
import os
import resource
import subprocess
import sys
from pathlib import Path

from repository import ENVIRONMENT

PR_SET_CHILD_SUBREAPER = 36


def cpu_seconds(command: list[str], folder: Path) -> float:
    """Counts all descendants, also those that outlive their parent, as in a build that is ended."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)):
        sys.exit("cannot adopt orphaned processes, and so cannot count their time")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} failed: {result.stderr}")
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
