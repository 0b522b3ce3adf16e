"""The ways in which a generated project meets what lies outside its repository.

Each way in carries one number: the part that is barred, whose test then fails on every version.
The number changes between analyses, so a cache that has missed the way gives a wrong verdict.
"""

import random
from typing import NamedTuple

from repository import Link, Tree

# Commands that print the name of the barred test.
GATES = {
    "variable": 'echo "$ENVIRONMENT"',
    "link": "cat barred",
    "renamed folder": "cat ../outside/current/barred",
    "shared memory": 'cat "$SHARED/barred"',
    "socket": "bash -c 'exec 3<>/dev/tcp/127.0.0.1/$PORT; echo >&3; cat <&3'",
}
# What the program includes for the number of the barred part.
HEADERS = {"link": '"site.h"', "neighbour": '"../../outside/current/site.h"', "CPATH": "<site.h>"}
CLIENT = """exec 3<>"/dev/tcp/127.0.0.1/$PORT"
echo "$PWD $1" >&3
read -r status <&3
cat <&3
exit "$status"
"""
AT_OWN_HEAD = 'git diff --cached --quiet && test "$(git show HEAD:STAMP)" = "$(cat STAMP)"'


class Setup(NamedTuple):
    gate: str  # one of GATES, or none
    header: str  # one of HEADERS, or none
    program: str  # how tests reach it: in the tree, installed, through a link or by a daemon
    asks_git: bool
    compresses: bool  # the assembler, its debug sections
    cache: str  # on disk, in memory, or behind a link

    def __str__(self) -> str:
        return ", ".join(f"{name} {it}" for name, it in self._asdict().items() if it)

    @property
    def leaves_the_tree(self) -> bool:
        return self.program in ("installed", "link")

    def files(self, has_build_folder: bool) -> Tree:
        files: Tree = {}
        if self.gate == "link":
            files |= {"barred": Link("etc/barred"), "etc": Link("../outside/link")}
        if self.header == "link":
            files["include/site.h"] = Link("../../outside/link/site.h")
        if self.program == "link":
            files["build" if has_build_folder else "bin"] = Link("../outside/products")
        if self.program == "daemon":
            files["client.sh"] = CLIENT
        return files

    def build(self, command: str, program: str) -> str:
        if self.program == "installed":
            return f'{command} && install -D {program} "$PREFIX/prog"'
        if self.program == "link" and program == "./prog":
            return f"{command} && cp -u prog bin"
        return command

    def run(self, program: str) -> str:
        commands = {
            "installed": '"$PREFIX/prog" < {}',
            "link": program.replace("./", "bin/") + " < {}",
            "daemon": "bash client.sh {}",
        }
        steps = [
            f'test "$({GATES[self.gate]})" != {{}}' if self.gate else "",
            AT_OWN_HEAD if self.asks_git else "",
            commands.get(self.program, program + " < {}"),
        ]
        return " && ".join(filter(None, steps))


def draw_setup(rng: random.Random) -> Setup:
    way = rng.choices(["", "gate", "header"], [3, 5, 2])[0]
    return Setup(
        rng.choice(list(GATES)) if way == "gate" else "",
        rng.choice(list(HEADERS)) if way == "header" else "",
        rng.choices(["", "installed", "link", "daemon"], [5, 1, 1, 1])[0],
        rng.random() < 0.2,
        rng.random() < 0.3,
        rng.choices(["disk", "memory", "link"], [3, 1, 1])[0],
    )
