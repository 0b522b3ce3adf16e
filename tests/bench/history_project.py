"""Generates a C program of 30 files, and a history of 300 commits of which one breaks it.

The modules form groups of five. A run enters one group, calls a third of the routines of each of
its modules, and adds up the pages that they ask for. The fault is in one module's count of pages.
"""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from repository import Tree, commit, write

COMMITS = 300
MODULES = 30
GROUP = 5
ROUTINES = 11  # in a module; with STATEMENTS, it sets the time of a build
STATEMENTS = 6
HEADER_SHARE = 0.05  # of the commits change the header that every module includes
PAGE = 4096

MAKEFILE = """CFLAGS = -g -O2 -MMD -MP
OBJECTS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c)))

prog: $(OBJECTS)
\t$(CC) $^ -o $@
-include $(OBJECTS:.o=.d)
"""
HEADER = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE %d
#define SLOTS 64

struct state {
    unsigned page, cost, used;
    unsigned slots[SLOTS];
    char text[SLOTS];
%s};

"""
MAIN = """#include "core.h"

int main(int argc, char **argv) {
    static unsigned (*const groups[])(struct state *, unsigned) = {%s};
    struct state state = {.page = PAGE, .used = 8};
    if (argc != 4)
        return 2;
    unsigned pages = groups[atoi(argv[1])](&state, atoi(argv[2]));
    printf("%%u pages\\n", pages);
    return pages != (unsigned)atoi(argv[3]);
}
"""
SHAPES = [
    """    for (unsigned i = 0; i < s->used; i++) {
        x = (x << 5) + (x >> 3) + s->slots[(i + @) % SLOTS];
        if (x % 7 == i)
            s->slots[i] ^= x;
    }""",
    """    switch ((x + @) % 5) {
    case 0: x += s->slots[x % SLOTS]; break;
    case 1: x ^= s->cost * @; break;
    case 2: s->slots[x % SLOTS] = x / 3; break;
    default: s->cost += x % 11;
    }""",
    """    if (x % 13 > s->cost % @) {
        snprintf(s->text, sizeof s->text, "%u:%u", x, s->cost);
        x += strlen(s->text);
    }""",
    """    for (unsigned rest = x % @; rest > 1; rest /= 2)
        s->cost += rest & 1 ? s->slots[rest % SLOTS] : rest;""",
    """    if (s->slots[x % SLOTS] > s->slots[@ % SLOTS])
        x = x * @ + s->used;
    else
        s->slots[x % SLOTS] += s->cost >> 2;""",
]


class History(NamedTuple):
    good: str
    faulty: str
    bad: str
    test: str


def statement(rng: random.Random) -> str:
    return rng.choice(SHAPES).replace("@", str(rng.randrange(3, 1000)))


@dataclass
class Module:
    number: int
    routines: list[list[str]]
    parameter: str = "bytes"
    page: str = "PAGE"
    faulty: bool = False

    def rename(self, rng: random.Random) -> None:
        names = ["bytes", "size", "length", "amount"]
        self.parameter = rng.choice([it for it in names if it != self.parameter])

    def text(self) -> str:
        name, size, page = f"m{self.number}", self.parameter, self.page
        lines = ['#include "core.h"', ""]
        for number, body in enumerate(self.routines):
            lines += [f"unsigned {name}_step{number}(struct state *s, unsigned x) {{", *body]
            lines += ["    return x;", "}", ""]
        # The two agree except on a whole number of pages.
        pages = f"{size} / {page} + 1" if self.faulty else f"({size} + {page} - 1) / {page}"
        lines += [f"static unsigned count_pages(struct state *s, unsigned {size}) {{"]
        lines += [f"    unsigned pages = {pages};", "    s->cost += pages;"]
        lines += ["    return pages;", "}", ""]
        lines += [f"unsigned {name}_run(struct state *s, unsigned bytes) {{"]
        lines += [f"    s->cost += {name}_step{it}(s, bytes);" for it in range(0, ROUTINES, 3)]
        rest = f" + m{self.number + 1}_run(s, bytes)" if (self.number + 1) % GROUP else ""
        return "\n".join([*lines, f"    return count_pages(s, bytes){rest};", "}", ""])


def render(modules: list[Module], fields: int, notes: int) -> Tree:
    header = HEADER % (PAGE, "".join(f"    unsigned counter{it};\n" for it in range(fields)))
    header += "".join(f"unsigned m{it}_run(struct state *, unsigned);\n" for it in range(MODULES))
    return {
        ".gitignore": "*.o\n*.d\n/prog\n",
        "Makefile": MAKEFILE,
        "NEWS": "".join(f"Note {it}.\n" for it in range(notes)),
        "src/core.h": header,
        "src/main.c": MAIN % ", ".join(f"m{it}_run" for it in range(0, MODULES, GROUP)),
        **{f"src/m{it.number}.c": it.text() for it in modules},
    }


def generate(folder: Path, seed: int) -> History:
    rng = random.Random(seed)
    modules = [
        Module(it, [[statement(rng) for _ in range(STATEMENTS)] for _ in range(ROUTINES)])
        for it in range(MODULES)
    ]
    victim, fault = rng.choice(modules), rng.randrange(COMMITS // 5, COMMITS * 4 // 5)
    renamed, reworked = rng.sample(range(fault + 1, COMMITS + 1), 2)
    fields = notes = 0
    tree = render(modules, fields, notes)
    write(folder, tree)
    commits = [commit(folder, "Start")]
    for number in range(1, COMMITS + 1):
        edited = rng.sample(modules, rng.choices([0, 1, 2, 3], [1, 6, 2, 1])[0])
        for module in edited:
            for routine in rng.sample(module.routines, rng.randint(1, 3)):
                routine[rng.randrange(STATEMENTS)] = statement(rng)
            if rng.random() < 0.05:
                module.rename(rng)
        notes += not edited
        fields += rng.random() < HEADER_SHARE
        victim.faulty = number >= fault
        if number == renamed:
            victim.rename(rng)
        if number == reworked:
            victim.page = "s->page"
        before, tree = tree, render(modules, fields, notes)
        write(folder, tree, before)
        commits.append(commit(folder, f"Change {number}"))
    test = f"./prog {victim.number // GROUP} {PAGE} {GROUP}"
    return History(commits[0], commits[fault], commits[-1], test)
