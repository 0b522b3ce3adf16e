"""Measures the inference of invariants: a million samples at 20 points of 12 integers.

usage: inference.py FOLDER_OF_EXECUTABLES

No package holds Daikon. To have it measured in the same run, and to have it read an export, set
DAIKON to its class path, such as the path of daikon.jar.
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from costs import Cost, run

HERE = Path(__file__).resolve().parent
POINTS, WIDTH, SAMPLES = 20, 12, 1_000_000
NAMES = [f"v{it}" for it in range(WIDTH)]
# It reads the samples, and lies outside the project so that it is not traced.
DRIVER = """#include <stdio.h>
extern void (*const points[])(%s);
int main(int count, char **arguments) {
    FILE *file = fopen(arguments[1], "r");
    for (int point, v[12]; fscanf(file, "%%d", &point) == 1;) {
        for (int i = 0; i < 12; i++)
            fscanf(file, "%%d", &v[i]);
        points[point](%s);
    }
}
"""


def sample(chance: random.Random, width: int) -> list[int]:
    """Of each twelve: a line, a plane, an order, a set, a constant and a multiple."""
    values: list[int] = []
    while len(values) < width:
        a, b, c = (chance.randrange(-100_000, 100_000) for _ in range(3))
        size = chance.randrange(1, 1000)
        values += [a, b, 2 * a + 3, a + b - 7, size, chance.randrange(size)]
        values += [chance.choice([1, 5, 9]), 42, size * chance.randrange(100), c]
        values += [chance.randrange(256), chance.randrange(-(2**31), 2**31)]
    return values[:width]


def write_samples(path: Path, points: int, width: int, count: int) -> None:
    """As a .dtrace file, and beside it as plain numbers."""
    chance, names = random.Random(1), [f"v{it}" for it in range(width)]
    fields = "  var-kind variable\n  dec-type int\n  rep-type int\n  comparability 1\n"
    variables = "".join(f"variable {name}\n{fields}" for name in names)
    record = "\np{}:::POINT\n" + "".join(f"{name}\n{{}}\n1\n" for name in names)
    with open(path, "w") as dtrace, open(path.with_suffix(".txt"), "w") as plain:
        dtrace.write("decl-version 2.0\n")
        for point in range(points):
            dtrace.write(f"\nppt p{point}:::POINT\nppt-type point\n{variables}")
        for index in range(count):
            values = [index % points, *sample(chance, width)]
            dtrace.write(record.format(*values))
            print(*values, file=plain)


def trace(work: Path) -> None:
    """Each sample becomes the arguments of a call."""
    parameters = ", ".join(f"int {name}" for name in NAMES)
    functions = "".join(f"void p{it}({parameters}) {{\n}}\n" for it in range(POINTS))
    table = ", ".join(f"p{it}" for it in range(POINTS))
    (work / "source").mkdir()
    (work / "source/points.c").write_text(
        f"{functions}void (*const points[])({parameters}) = {{{table}}};\n"
    )
    arguments = ", ".join(f"v[{it}]" for it in range(WIDTH))
    (work / "driver.c").write_text(DRIVER % (parameters, arguments))
    run("cc -c driver.c", work)
    run(f"whybroke-build source --build 'cc points.c {work}/driver.o -o subject' -o build", work)
    run(f"whybroke-run-tests build --test './subject {work}/samples.txt' -o outcomes", work)
    run("whybroke-script-gen build --all -o plan", work)
    run("whybroke-trace-collect plan build outcomes -o traces", work)


def show(title: str, cost: Cost, peer: Cost | None = None) -> None:
    ratio = f"; {peer.seconds / cost.seconds:.0f} times as fast as Daikon" if peer else ""
    print(f"{title:34} {cost.seconds:6.2f} s {cost.megabytes:5.0f} MB{ratio}", flush=True)


def export(daikon: str, work: Path) -> None:
    example = HERE.parents[1] / "pipelines/examples/salary/good"
    run(f"whybroke-build {example} --build make -o example", work)
    run("whybroke-run-tests example --tests 'tests/*.txt' --run './payroll {}' -o outcomes", work)
    run("whybroke-script-gen example --all -o plan", work)
    run("whybroke-trace-collect plan example outcomes -o traces", work)
    run("sh -c 'whybroke show --dtrace traces > export.dtrace'", work)
    said = subprocess.check_output(f"{daikon} export.dtrace", shell=True, cwd=work, text=True)
    print(f"Daikon reads an export of the example, and prints {said.count(':::')} of its points")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.environ["PATH"] = f"{os.path.abspath(sys.argv[1])}:{os.environ['PATH']}"
    one_core = f"taskset -c {min(os.sched_getaffinity(0))}"
    daikon = 'java -cp "$DAIKON" daikon.Daikon --no_show_progress' if "DAIKON" in os.environ else ""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write_samples(work / "samples.dtrace", POINTS, WIDTH, SAMPLES)
        write_samples(work / "wide.dtrace", 1, 200, 50_000)
        trace(work)
        peer = run(f"{one_core} sh -c 'exec {daikon} samples.dtrace'", work) if daikon else None
        if peer:
            show("Daikon, one core", peer)
        for source in ("traces", "samples.dtrace"):
            infer = f"whybroke-infer-invariants {source} -o invariants"
            show(f"{source}, one core", run(f"{one_core} {infer} -j1", work, 5), peer)
            show(f"{source}, -j2", run(f"{infer} -j2", work, 5))
        wide = run("whybroke-infer-invariants wide.dtrace -j1 -o invariants", work)
        show("50,000 samples of 200 variables", wide)
        if daikon:
            export(daikon, work)
        else:
            print("DAIKON is not set, so Daikon was not run")


if __name__ == "__main__":
    main()
