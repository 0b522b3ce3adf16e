"""Measures what the chain of a long test costs, wherever in the run its fault lies.

usage: long_tests.py WHYBROKE [SECONDS [CASE...]]

The test takes so many seconds at -O2, by default 5, and then has a tenth of the orders.
Columns:
  runs    the time from the first trace to the last rerun, in plain runs at -O0
  memory  the most megabytes of any stage, plus what the traced program has beyond its own
  disk    megabytes of the output folder and the cache
It fails unless the chain leads from the changed line to the symptom, with a confirmed step.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import costs

SOURCE = (Path(__file__).resolve().parent / "workloads" / "long.c").read_text()
FIRST_PHASE = "Tracing the failing run"
SAMPLE_ORDERS = 20_000_000
CALIBRATIONS = 4


class Case(NamedTuple):
    old: str
    new: str
    # Each takes 16 bytes.
    slots: int = 1 << 10


CASES = {
    "first": Case("shop->rate = 7", "shop->rate = 8"),
    "last": Case("10 + 5", "10 + 4"),
    "millionth": Case("order <= 1000000", "order < 1000000"),
    "heap": Case("order <= 1000000", "order < 1000000", 1 << 26),
    "omission": Case("    shop->is_open = 1;\n", ""),
}


def peaks(parent: int, found: dict[str, float]) -> None:
    """Notes the most megabytes that each descendant has had, by its name."""
    for task in Path(f"/proc/{parent}/task").glob("*"):
        with suppress(OSError, KeyError):
            for child in (task / "children").read_text().split():
                lines = Path(f"/proc/{child}/status").read_text().splitlines()
                fields = {key: rest for key, *rest in map(str.split, lines)}
                name = fields["Name:"][0]
                found[name] = max(found[name], int(fields["VmHWM:"][0]) / 1024)
                peaks(int(child), found)


def analyze(command: list[str], folder: Path) -> tuple[float, dict[str, float]]:
    """Returns the seconds and the peaks from the first trace on."""
    child = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    said, found = list[str](), defaultdict[str, float](float)
    for line in child.stderr or []:
        said.append(line)
        if line.startswith(FIRST_PHASE):
            break
    start, reader = time.monotonic(), threading.Thread(target=said.extend, args=[child.stderr])
    reader.start()
    while child.poll() is None:
        peaks(child.pid, found)
        time.sleep(0.05)
    reader.join()
    if child.returncode:
        sys.exit("".join(said))
    return time.monotonic() - start, found


def prepare(case: Case, seconds: float, work: Path) -> int:
    """Returns how many orders take so long at -O2."""
    for name, source in (("good", SOURCE), ("bad", SOURCE.replace(case.old, case.new))):
        (work / name).mkdir()
        (work / name / "long.c").write_text(source)
    for level in "02":
        subprocess.run(["cc", f"-O{level}", "good/long.c", "-o", level], cwd=work, check=True)
    # Filling a large heap takes a time of its own, so the estimate is corrected in rounds.
    orders = SAMPLE_ORDERS
    for _ in range(CALIBRATIONS):
        orders = int(orders * seconds / costs.run(f"./2 {orders} {case.slots}", work).seconds)
    return orders


def measure(whybroke: str, case: Case, orders: int, work: Path) -> tuple[float, str]:
    fast, plain = (costs.run(f"./{level} {orders} {case.slots}", work) for level in "20")
    command = [
        *[whybroke, "analyze", "--good", "../good", "--build", "cc -O2 long.c -o long", "-j1"],
        *["--test", f"./long {orders} {case.slots}", "--same-output", "--no-impact"],
        *["--out", "../kept/out", "--cache", "../kept/cache"],
    ]
    time, found = analyze(command, work / "bad")
    failure = json.loads((work / "kept/out/report.json").read_text())["failures"][0]
    chain, line = failure["chain"], SOURCE[: SOURCE.index(case.old)].count("\n") + 1
    is_whole = not failure["comparison"]["weakness"] and "printf writes" in chain[-1]["text"]
    if not (is_whole and chain[0]["line"] == line and any(it["confirmed"] for it in chain)):
        sys.exit(f"the chain in {work} is not whole: {[it['text'] for it in chain]}")
    stage = max(size for name, size in found.items() if name.startswith("whybroke"))
    memory = stage + max(found["long"] - plain.megabytes, 0)
    disk = sum(it.lstat().st_size for it in (work / "kept").rglob("*")) / 2**20
    times = f"-O2 {fast.seconds:4.1f} s, -O0 {plain.seconds:4.1f} s, chain {time:5.1f} s"
    sizes = f"memory {memory:3.0f} MB, disk {disk:3.0f} MB"
    return time, f"{times}: {time / plain.seconds:4.1f} runs, {sizes}"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    whybroke, seconds = os.path.abspath(sys.argv[1]), float((sys.argv[2:] or ["5"])[0])
    for name in sys.argv[3:] or CASES:
        times, work = [], Path(tempfile.mkdtemp())
        orders = prepare(CASES[name], seconds, work)
        for length in (orders, orders // 10):
            time, row = measure(whybroke, CASES[name], length, work)
            print(f"{name:10} {row}", flush=True)
            times.append(time)
            shutil.rmtree(work / "kept")
        shutil.rmtree(work)
        print(f"{name:10} ten times the length takes {times[0] / times[1]:.1f} times as long")


if __name__ == "__main__":
    main()
