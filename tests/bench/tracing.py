"""Measures the tracer on the programs of the corpus, with every line probed.

usage: tracing.py FOLDER_OF_EXECUTABLES [speed|start|growth|suites|slicing]...

  speed   the time of an event under GDB, breakpoints and jumps, and under uftrace
  start   what tracing adds to a test that does nothing
  growth  time and memory for ten times the events
  suites  whether each suite gives its untraced results, its size, and its share of breakpoints
  slicing  time and memory to record and slice two runs, for ten times the events

The time of an event is the difference between a long and a short run, over that in events, so
that no method is charged for starting. Each time is the best of several.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from costs import Cost, run
from materialize import materialize

HERE = Path(__file__).resolve().parent
MAKE = f"make -j{os.cpu_count()}"
ROUNDS = 300
# The drivers refuse an empty command line, so this only starts the program.
IDLE = "! ./subject"
# The case that brings each program, and the suffix of its tests.
PROGRAMS = {
    "lua": ("lua-wrap-after-error", "lua"),
    "sqlite": ("sqlite-returning-is-null", "sql"),
    "luau": ("luau-multiple-assignment", "luau"),
}


@cache
def planned(work: Path, program: str) -> Path:
    """A folder with the program's sources, and its artifacts `build` and `plan`."""
    folder = work / program
    if program in PROGRAMS:
        materialize(HERE / "corpus" / "cases" / PROGRAMS[program][0], folder / "source")
        shutil.copy(HERE / "workloads" / "words.lua", folder / "source")
    else:
        shutil.copytree(HERE / "workloads", folder / "source")
    run(f"whybroke-build source --build '{MAKE}' -o build", folder)
    run("whybroke-script-gen build --all -o plan", folder)
    return folder


def traced(folder: Path, tests: str, options: str = "", repeats: int = 3) -> Cost:
    run(f"whybroke-run-tests build {tests} -o outcomes", folder)
    return run(f"whybroke-trace-collect plan build outcomes {options} -o traces", folder, repeats)


def summary(folder: Path) -> dict[str, int]:
    """The totals of the last trace."""
    text = subprocess.check_output(["whybroke", "show", "--summary", "traces"], cwd=folder)
    return {name.decode(): int(n) for n, name in re.findall(rb"(\d+) (\w+?)s?\b", text)}


def each(measure: Callable[[int], tuple[Cost, int]], short: int, long: int) -> tuple[float, float]:
    """The nanoseconds of an event, by the clock and in CPU time."""
    (less, few), (more, many) = measure(short), measure(long)
    scale = 1e9 / (many - few)
    return (more.seconds - less.seconds) * scale, (more.cpu_seconds - less.cpu_seconds) * scale


def speed_of(folder: Path, command: str) -> None:
    def ours(method: str, repeats: int) -> Callable[[int], tuple[Cost, int]]:
        def measure(events: int) -> tuple[Cost, int]:
            options = f"--tracer {method} --max-events {events}"
            cost = traced(folder, f"--test 'ROUNDS={ROUNDS} {command}'", options, repeats)
            return cost, summary(folder)["event"]

        return measure

    def uftrace(rounds: int) -> tuple[Cost, int]:
        record = "uftrace record --no-libcall --no-event -A .@arg1 -R .@retval"
        cost = run(f"env ROUNDS={rounds} {record} {command}", profiled, 3)
        report = subprocess.check_output(["uftrace", "report", "-f", "call"], cwd=profiled)
        return cost, 2 * sum(map(int, re.findall(rb"^ +(\d+) ", report, re.MULTILINE)))

    # Later parts need the sources to stay as they were built.
    profiled = shutil.copytree(folder / "source", folder / "profiled")
    run(f"{MAKE} 'CFLAGS=-g -O0 -pg'", profiled)
    times = {
        "gdb": each(ours("gdb", 1), 2_000, 12_000),
        "breakpoints": each(ours("breakpoints", 3), 2_000, 52_000),
        "jumps": each(ours("native", 3), 2_000, 30_000_000),
        "uftrace": each(uftrace, 0, ROUNDS),
    }
    for name, (wall, cpu) in times.items():
        ratio = wall / times["jumps"][0]
        print(f"{folder.name:8} {name:12} {wall:10.0f} ns ({cpu:.0f} of CPU) {ratio:9.2f} x jumps")


def speed(work: Path) -> None:
    speed_of(planned(work, "words"), "./subject")
    speed_of(planned(work, "lua"), "./subject words.lua")


def start(work: Path) -> None:
    for program in ("lua", "sqlite"):
        folder, costs = planned(work, program), []
        build = subprocess.check_output(["whybroke", "show", "--json", "build"], cwd=folder)
        tree = Path(json.loads(build)["root"])
        for count in (1, 101):
            lines = (f"{IDLE} # {number}\n" for number in range(count))
            (folder / "list").write_text("".join(lines))
            with_probes = traced(folder, "--test-list list", repeats=5).seconds
            costs.append((with_probes, count * run(f"sh -c '{IDLE} 2>&-'", tree, 30).seconds))
        with_probes, plain = (10 * (many - one) for one, many in zip(*costs, strict=True))
        print(
            f"{program:8} a test starts in {with_probes:.1f} ms traced and {plain:.1f} ms untraced,"
            f" with {summary(folder)['event'] // 101} events; a job of one takes"
            f" {1000 * costs[0][0]:.0f} ms"
        )


def growth(work: Path) -> None:
    folder = planned(work, "lua")
    for events in (4_000_000, 40_000_000):
        cost = traced(folder, "--test 'ROUNDS=400 ./subject words.lua'", f"--max-events {events}")
        done = summary(folder)["event"]
        print(f"lua      {done:9} events in {cost.seconds:.2f} s and {cost.megabytes:.0f} MB")


def suites(work: Path) -> None:
    for program, (_, suffix) in PROGRAMS.items():
        folder = planned(work, program)
        tests = f"--tests 'tests/*.{suffix}' --run './subject {{}}' --expect '{{.}}.expected'"
        cost, totals = traced(folder, tests, repeats=1), summary(folder)
        size = (folder / "traces").stat().st_size / totals["event"]
        print(
            f"{program:8} {totals['run']} tests, {totals['changed']} changed by tracing;"
            f" {totals['event']} events, {totals['trap']} traps; {size:.2f} bytes an event;"
            f" {cost.seconds:.1f} s"
        )


def slicing(work: Path) -> None:
    folder = planned(work, "words")
    shutil.copytree(HERE / "workloads", folder / "changed")
    source = folder / "changed" / "words.c"
    source.write_text(source.read_text().replace("++entry->count", "(entry->count += 2)"))
    run("whybroke-diff source changed -o changes", folder)
    run("whybroke-build changed --build make -o bad", folder)
    run("whybroke-script-gen bad --all -o bad.plan", folder)
    for rounds in (2, 20):
        test = f"--test 'ROUNDS={rounds} ./subject' --same-output"
        run(f"whybroke-run-tests build {test} -o good.outcomes", folder)
        run("whybroke-run-tests bad good.outcomes -o bad.outcomes", folder)
        record = "whybroke-trace-collect --dependences"
        costs = [
            run(f"{record} plan build good.outcomes -o good.traces", folder),
            run(f"{record} bad.plan bad bad.outcomes -o traces", folder),
        ]
        run("whybroke-infer-invariants good.traces -o invariants", folder)
        run("whybroke-infer-fsa good.traces changes -o automata", folder)
        check = "whybroke-check changes invariants automata good.traces traces -o findings"
        costs.append(run(check, folder))
        print(
            f"words    two runs of {summary(folder)['event']:8} events are recorded in"
            f" {costs[0].seconds + costs[1].seconds:.2f} s and sliced in {costs[2].seconds:.2f} s,"
            f" in {max(it.megabytes for it in costs):.0f} MB"
        )


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os.environ["PATH"] = f"{os.path.abspath(sys.argv[1])}:{os.environ['PATH']}"
    parts = {it.__name__: it for it in (speed, start, growth, suites, slicing)}
    with tempfile.TemporaryDirectory() as work:
        for name in sys.argv[2:] or parts:
            parts[name](Path(work))
            sys.stdout.flush()


if __name__ == "__main__":
    main()
