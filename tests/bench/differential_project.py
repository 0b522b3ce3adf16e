"""Draws a tiny project and its history from a seed."""

import random
from typing import NamedTuple

from differential_parts import PARTS, RIGHT, Knobs, Part
from differential_setup import HEADERS, Setup
from repository import Tree

MAIN = """int printf(const char *, ...);
int scanf(const char *, ...);
%s
int main(void) {
    int sum = 0, count = 0;
    for (int part; scanf("%%d", &part) == 1; count++) {
%s    }
    printf("%%d\\n", sum);
    return %s;
}
"""
MAKEFILE = """CFLAGS = -O{level} -DLEVEL={level}{track}
CPPFLAGS = -Ioverride -Iinclude -I.
OBJECTS = {objects}

prog: $(OBJECTS)
\t$(CC) $(OBJECTS) $(LIBS) -o $@
%.o: %.c
\t$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@
-include $(wildcard */*.d)
"""
# Most of a first configure is CMake's test of the compiler, which FORCED skips.
CMAKELISTS = """cmake_minimum_required(VERSION 3.16)
set(CMAKE_C_COMPILER_FORCED TRUE)
project(prog C)
set(ROOT ${{CMAKE_SOURCE_DIR}})
add_compile_options(-O{level} -DLEVEL={level})
add_executable(prog {sources})
target_include_directories(prog PRIVATE override include ${{CMAKE_BINARY_DIR}})
"""
# The parts on which a trial with stale objects can go wrong.
MISLEADING = {"layout", "rates", "moved"}
IGNORED = "*.o\n*.d\n*.a\n*.gch\n*.inc\n/prog\n/mktool\n/build/\n"


class Design(NamedTuple):
    """What stays the same through a project's history."""

    system: str  # make, or cmake with one of its generators
    level: int
    dependencies: str  # of a Makefile: declared, tracked (by -MMD) or omitted
    parts: list[str]
    tests: Tree
    by_output: bool  # else a test's exit status decides
    attributes: str
    setup: Setup

    @property
    def configure(self) -> str:
        return {"cmake": "cmake -B build", "ninja": "cmake -B build -G Ninja"}.get(self.system, "")

    @property
    def program(self) -> str:
        return "build/prog" if self.configure else "./prog"

    @property
    def build(self) -> str:
        return self.setup.build("cmake --build build" if self.configure else "make", self.program)

    @property
    def run(self) -> str:
        return self.setup.run(self.program)


class Version(NamedTuple):
    subject: str
    tree: Tree
    is_committed: bool = True  # before it is analysed


def draw_tests(rng: random.Random, parts: int) -> Tree:
    """A test lists parts by their numbers, and expects the sum of their values."""
    uses = {f"part{it}": [it] for it in range(parts)}
    if rng.random() < 0.4:
        uses["pair"] = rng.sample(range(parts), 2)
    tests = {}
    for name, numbers in uses.items():
        tests[f"tests/{name}.in"] = "".join(f"{it}\n" for it in numbers)
        tests[f"tests/{name}.out"] = f"{RIGHT * len(numbers)}\n"
    if rng.random() < 0.15:
        # There is no such part, so this test fails on every version.
        tests |= {"tests/broken.in": f"{parts}\n", "tests/broken.out": f"{RIGHT}\n"}
    return tests


def draw_design(rng: random.Random, setup: Setup) -> Design:
    system = rng.choices(["make", "cmake", "ninja"], [6, 1, 1])[0]
    parts = rng.sample(list(PARTS), 3 if system == "make" else 2)
    if not MISLEADING.intersection(parts) and rng.random() < 0.3:
        parts[-1] = rng.choice(sorted(MISLEADING))
    if system != "make" and "option" not in parts and rng.random() < 0.3:
        parts[0] = "option"
    return Design(
        system,
        rng.choice([0, 2]),
        rng.choice(["declared", "tracked", "omitted"]),
        parts,
        draw_tests(rng, len(parts)),
        rng.random() < 0.5,
        rng.choice(["", "", "", "*.txt -diff\n*.h -diff\n", "* text=auto\n"]),
        setup,
    )


def recipe(design: Design, parts: list[Part], note: int) -> Tree:
    units = [f"src/{it}" for it in ["main", *design.parts]]
    if design.configure:
        name, sections = "CMakeLists.txt", [it.cmake for it in parts]
        head = CMAKELISTS.format(level=design.level, sources=" ".join(f"{it}.c" for it in units))
    else:
        name, sections = "Makefile", [it.make for it in parts]
        track = " -MMD -MP" if design.dependencies == "tracked" else ""
        objects = " ".join(f"{it}.o" for it in units)
        head = MAKEFILE.format(level=design.level, track=track, objects=objects)
        if design.dependencies == "declared":
            sections += [it.dependencies for it in parts]
    return {name: "\n".join([f"# Revision {note}.\n", head, *filter(None, sections)])}


def render(design: Design, knobs: dict[str, Knobs]) -> Tree:
    parts = [PARTS[it](knobs[it]) for it in design.parts]
    header = HEADERS.get(design.setup.header)
    main = MAIN % (
        (f"#include {header}\n" if header else "")
        + "".join(f"int {it}_value(void);\n" for it in design.parts),
        ("        if (part == BARRED)\n            return 1;\n" if header else "")
        + "".join(
            f"        if (part == {number})\n            sum += {it}_value();\n"
            for number, it in enumerate(design.parts)
        ),
        "0" if design.by_output else f"sum != count * {RIGHT}",
    )
    tree = {"src/main.c": main, "README": f"Revision {knobs['README'].note}.\n"}
    tree |= {".gitignore": IGNORED, ".gitattributes": design.attributes}
    tree |= design.setup.files(bool(design.configure))
    for part in parts:
        tree |= part.files
    return tree | design.tests | recipe(design, parts, knobs["recipe"].note)


def draw_history(rng: random.Random, design: Design) -> list[Version]:
    """The good version and those after it. Only a build tells which of them pass."""
    faults = rng.sample(design.parts, rng.choices([0, 1, 2], [1, 6, 2])[0])
    edits = [("break", it) for it in faults] + [("", "")] * rng.randint(1, 6)
    rng.shuffle(edits)
    if rng.random() < 0.1:
        slip = rng.choice(design.parts)
        edits = [("break", slip), ("mend", slip), *edits]
    knobs = {it: Knobs() for it in [*design.parts, "README", "recipe"]}
    versions = [Version("Start", render(design, knobs))]
    for number, (verb, name) in enumerate(edits, 1):
        subjects = []
        if verb:
            knobs[name] = knobs[name]._replace(value=RIGHT + (number if verb == "break" else 0))
            subjects.append(f"{verb} {name}")
        for name in rng.sample(list(knobs), rng.randint(0 if verb else 1, 2)):
            if name in design.parts and rng.random() < 0.6:
                knobs[name] = knobs[name]._replace(spare=RIGHT + number)
                subjects.append(f"edit the spare of {name}")
            else:
                knobs[name] = knobs[name]._replace(note=number)
                subjects.append(f"reword {name}")
        versions.append(Version(", ".join(subjects).capitalize(), render(design, knobs)))
    versions[1:] = [it._replace(is_committed=rng.random() < 0.7) for it in versions[1:]]
    if design.setup.asks_git:
        # In every checkout, and only there, the stamp is the one that its head has.
        for number, version in enumerate(versions):
            is_new = version.is_committed
            version.tree["STAMP"] = f"{number}\n" if is_new else versions[number - 1].tree["STAMP"]
    return versions
