#!/usr/bin/env python3
"""Run `whybroke reduce` on the four workloads and print its figures beside its peers'."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from reduce_workloads import WORKLOADS, write_workloads

# Test runs / final bytes with one job, in the order of WORKLOADS. This script does not run them.
RECORDED = {
    "picire 21.8": ["1,498 / 59", "410 / 72", "4,420 / 4,628", "1,296 / 1,527"],
    "Shrink Ray 26.9": ["2,591 / 23", "1,794 / 71", "2,089 / 39", "4,114 / 66"],
    "C-Vise 2.7": ["unfinished", "548 / 72", "1,983 / 102", "2,633 / 62"],
}


def measure(whybroke: Path, folder: Path, file: str) -> tuple[str, str]:
    """Return "runs / bytes" and the seconds, having checked the result."""
    log, result = folder / "runs", folder / "result"
    start = time.monotonic()
    subprocess.run(
        [whybroke, "reduce", "./test", file, "-j1", "--output", result],
        cwd=folder,
        env={**os.environ, "COUNT_FILE": str(log)},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    seconds = time.monotonic() - start
    subprocess.run([folder / "test", result], check=True)
    runs = len(log.read_text().splitlines())
    return f"{runs:,} / {result.stat().st_size:,}", f"{seconds:.1f}"


def print_row(label: str, cells: list[str]) -> None:
    print(f"| {label:40} |" + "".join(f" {cell:>13} |" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("whybroke", type=Path, help="the path of the executable")
    whybroke: Path = parser.parse_args().whybroke.absolute()
    with tempfile.TemporaryDirectory() as out:
        write_workloads(Path(out))
        try:
            measured = [
                measure(whybroke, Path(out, name), file) for name, file, *_ in WORKLOADS
            ]
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"error: {error}")
    print_row("", [name for name, *_ in WORKLOADS])
    print_row("---", ["---:"] * len(WORKLOADS))
    print_row("whybroke, runs / bytes", [figures for figures, _ in measured])
    print_row("whybroke, seconds", [seconds for _, seconds in measured])
    for peer, figures in RECORDED.items():
        print_row(f"{peer}, runs / bytes (recorded)", figures)


if __name__ == "__main__":
    main()
