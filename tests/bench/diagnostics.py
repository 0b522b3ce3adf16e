"""Reduces three preprocessed files by a compiler's diagnostic, with whybroke and with C-Vise.

usage: diagnostics.py WHYBROKE [NAME...]

Each tool gets one job. The test script counts the runs.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Workload(NamedTuple):
    file: str
    compiler: str
    diagnostic: str
    errors: int
    source: str


WORKLOADS = {
    "format": Workload(
        "case.c",
        "gcc",
        r"format '%d' expects argument of type 'int', but argument . has type",
        0,
        """#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int list(const char *path) {
    DIR *folder = opendir(path);
    struct stat about;
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder)); count++) {
        if (!strcmp(entry->d_name, ".") || stat(entry->d_name, &about))
            continue;
        pthread_mutex_lock(&lock);
        fprintf(stderr, "%s: %d bytes\\n", entry->d_name, about.st_size);
        pthread_mutex_unlock(&lock);
    }
    closedir(folder);
    return count;
}
""",
    ),
    "signs": Workload(
        "case.cpp",
        "g++",
        "comparison of integer expressions of different signedness",
        0,
        """#include <map>
#include <vector>
int most_frequent(const std::vector<int> &numbers) {
    std::map<int, int> counts;
    int best = 0;
    for (int i = 0; i < numbers.size(); i++)
        if (++counts[numbers[i]] > counts[best])
            best = numbers[i];
    return best;
}
""",
    ),
    "deleted": Workload(
        "case.cpp",
        "g++",
        "error: use of deleted function .*unique_ptr",
        1,
        """#include <memory>
struct Node {
    int value;
    std::unique_ptr<Node> next;
};
int length(const std::unique_ptr<Node> &head) {
    if (!head)
        return 0;
    std::unique_ptr<Node> rest = head->next;
    return 1 + length(rest);
}
""",
    ),
}

SCRIPT = """#!/bin/bash
LC_ALL=C {compiler} -Wall -fsyntax-only -fmax-errors=2 {file} >said 2>&1
grep -q {diagnostic} said && [ "$(grep -c error: said)" = {errors} ]
status=$?
echo "$status $(wc -c <{file}) $EPOCHREALTIME" >>{log}
exit $status
"""


class Progress(NamedTuple):
    runs: int
    seconds: float
    size: int


def prepare(workload: Workload, folder: Path) -> None:
    folder.mkdir(parents=True)
    file, compiler, diagnostic, errors, source = workload
    (folder / file).write_text(source)
    text = subprocess.check_output([compiler, "-E", "-P", file], cwd=folder)
    (folder / file).write_bytes(text)
    quoted = {"diagnostic": shlex.quote(diagnostic), "log": shlex.quote(str(folder / "log"))}
    script = SCRIPT.format(compiler=compiler, file=file, errors=errors, **quoted)
    (folder / "test").write_text(script)
    (folder / "test").chmod(0o755)


def reduce(command: list[str], folder: Path) -> list[Progress]:
    """One for each run, with the least interesting size so far."""
    start = time.time()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    course, best = [], sys.maxsize
    for runs, line in enumerate((folder / "log").read_text().splitlines(), 1):
        status, size, moment = line.split()
        best = min(best, int(size)) if status == "0" else best
        course.append(Progress(runs, float(moment.replace(",", ".")) - start, best))
    return course


def shown(it: Progress) -> str:
    return f"{it.size} bytes in {it.runs} runs and {it.seconds:.0f} s"


def main() -> None:
    if len(sys.argv) < 2 or not shutil.which("cvise"):
        sys.exit(f"{__doc__}\nIt needs C-Vise, which is Debian's package cvise.")
    whybroke = os.path.abspath(sys.argv[1])
    for name in sys.argv[2:] or WORKLOADS:
        workload = WORKLOADS[name]
        with tempfile.TemporaryDirectory() as work:
            ours, theirs = Path(work, "whybroke"), Path(work, "cvise")
            prepare(workload, ours)
            prepare(workload, theirs)
            print(f"{name}: {(ours / workload.file).stat().st_size} bytes", flush=True)
            own = reduce([whybroke, "reduce", "-j1", "./test", workload.file], ours)
            peer = reduce(["cvise", "--n", "1", "./test", workload.file], theirs)[-1]
            peer = peer._replace(size=(theirs / workload.file).stat().st_size)
        print(f"  C-Vise: {shown(peer)}\n  whybroke: {shown(own[-1])}")
        level = next((it for it in own if it.size <= peer.size), None)
        if level:
            runs, seconds = level.runs / peer.runs, level.seconds / peer.seconds
            print(f"  level with C-Vise after {runs:.2f} of its runs and {seconds:.2f} of its time")


if __name__ == "__main__":
    main()
