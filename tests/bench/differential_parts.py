"""The ways in which a number can reach a program through its build.

Each part gives `src/NAME.c`, whose function `NAME_value` returns the number, and the lines that
Make and CMake need for it.
"""

from collections.abc import Callable
from typing import NamedTuple

from repository import Tree

RIGHT = 10


class Knobs(NamedTuple):
    """What a commit can edit in one part."""

    value: int = RIGHT  # Any other value breaks the tests that use the part.
    spare: int = RIGHT  # Takes the same way into the build, but no test sees it.
    note: int = 0  # Shows in a comment only.


class Part(NamedTuple):
    files: Tree
    make: str = ""
    cmake: str = ""
    # Rules that a careful Makefile has, and that a clean build does not need.
    dependencies: str = ""


def unit(name: str, knobs: Knobs, head: str, value: str = "", spare: str = "") -> Tree:
    value, spare = value or f"{name.upper()}_VALUE", spare or f"{name.upper()}_SPARE"
    return {
        f"src/{name}.c": f"/* Revision {knobs.note}. */\n\n{head}\n\n"
        f"int {name}_value(void) {{\n    int value = {value};\n    return value;\n}}\n\n"
        f"int {name}_spare(void) {{\n    return {spare};\n}}\n"
    }


def macros(name: str, value: int, spare: int) -> str:
    name = name.upper()
    return (
        f"#ifndef {name}_H\n#define {name}_H\n\n#define {name}_VALUE {value}\n\n"
        f"#define {name}_SPARE {spare}\n\n#endif\n"
    )


def source(knobs: Knobs) -> Part:
    return Part(unit("source", knobs, "", str(knobs.value), str(knobs.spare)))


def header(knobs: Knobs) -> Part:
    files = {
        "include/outer.h": '#include "header.h"\n',
        "include/header.h": macros("header", knobs.value, knobs.spare),
    }
    return Part(
        files | unit("header", knobs, '#include "outer.h"'),
        dependencies="src/header.o: include/outer.h include/header.h\n",
    )


def flag(knobs: Knobs) -> Part:
    flags = [f"-DFLAG_VALUE={knobs.value}", f"-DFLAG_SPARE={knobs.spare}"]
    return Part(
        unit("flag", knobs, ""),
        "\n".join(f"CPPFLAGS += {it}\n" for it in flags),
        "\n".join(f"target_compile_options(prog PRIVATE {it})\n" for it in flags),
        "src/flag.o: Makefile\n",
    )


def option(knobs: Knobs) -> Part:
    """A switch. CMake keeps its first default for as long as the build folder lasts."""
    switch = "OFF" if knobs.value == RIGHT else "ON"
    head = f"#ifndef EXTRA\n#define EXTRA 0\n#endif\n#define OPTION_VALUE ({RIGHT} + EXTRA)"
    return Part(
        unit("option", knobs, head, spare=str(knobs.spare)),
        f"EXTRA ?= {switch}\nifeq ($(EXTRA),ON)\nCPPFLAGS += -DEXTRA\nendif\n",
        f'option(EXTRA "Add one" {switch})\n'
        "if(EXTRA)\n  target_compile_definitions(prog PRIVATE EXTRA)\nendif()\n",
        "src/option.o: Makefile\n",
    )


def generated(name: str, knobs: Knobs, script: str, table: str) -> Part:
    """A header that a script makes from a table. For CMake the table is no declared input."""
    inputs = {f"gen/{name}.sh": script, f"gen/{name}.txt": table}
    return Part(
        inputs | unit(name, knobs, f'#include "{name}.inc"'),
        f"src/{name}.o: | {name}.inc\n{name}.inc:\n\tsh gen/{name}.sh < gen/{name}.txt > $@\n",
        f"add_custom_command(OUTPUT {name}.inc DEPENDS gen/{name}.sh\n"
        f"  COMMAND sh ${{ROOT}}/gen/{name}.sh < ${{ROOT}}/gen/{name}.txt > {name}.inc)\n"
        f"target_sources(prog PRIVATE {name}.inc)\n",
        f"src/{name}.o: {name}.inc\n{name}.inc: {' '.join(inputs)}\n",
    )


def table(knobs: Knobs) -> Part:
    text = f"TABLE_VALUE {knobs.value}\nTABLE_SIZE 3\nTABLE_SPARE {knobs.spare}\n"
    return generated("table", knobs, "sed 's/^/#define /'\n", text)


def script(knobs: Knobs) -> Part:
    text = (
        f'echo "#define SCRIPT_SPARE {knobs.spare}"\nread -r name\n'
        f'echo "#define $name {knobs.value}"\n'
    )
    return generated("script", knobs, text, "SCRIPT_VALUE\n")


def tool(knobs: Knobs) -> Part:
    """A header that is printed by a program which the build compiles first."""
    files = {
        "include/tool.h": macros("tool", knobs.value, RIGHT),
        "gen/tool.c": '#include "../include/tool.h"\nint printf(const char *, ...);\n\n'
        'int main(void) {\n    printf("#define TOOL_VALUE %d\\n", TOOL_VALUE);\n'
        f'    printf("#define TOOL_SPARE %d\\n", {knobs.spare});\n    return 0;\n}}\n',
    }
    return Part(
        files | unit("tool", knobs, '#include "tool.inc"'),
        "src/tool.o: | tool.inc\ntool.inc: | mktool\n\t./mktool > $@\n"
        "mktool: gen/tool.c\n\t$(CC) $(CFLAGS) gen/tool.c -o $@\n",
        "add_executable(mktool gen/tool.c)\n"
        "add_custom_command(OUTPUT tool.inc COMMAND mktool > tool.inc)\n"
        "target_sources(prog PRIVATE tool.inc)\n",
        "src/tool.o: tool.inc\ntool.inc: mktool\nmktool: include/tool.h\n",
    )


def shadow(knobs: Knobs) -> Part:
    """Breaks by a new header that is found first, so that no file of the last build changes."""
    files = {"include/shadow.h": macros("shadow", RIGHT, knobs.spare)}
    if knobs.value != RIGHT:
        folder = "src" if knobs.value % 2 else "override"
        files[f"{folder}/shadow.h"] = macros("shadow", knobs.value, RIGHT)
    return Part(
        files | unit("shadow", knobs, '#include "shadow.h"'),
        dependencies="src/shadow.o: include/shadow.h\n",
    )


def vendor(knobs: Knobs) -> Part:
    """-MMD leaves a system header out of the dependency file."""
    files = {"vendor/vendor.h": macros("vendor", knobs.value, knobs.spare)}
    return Part(
        files | unit("vendor", knobs, "#include <vendor.h>"),
        "src/vendor.o: CPPFLAGS += -isystem vendor -MMD\n-include src/vendor.d\n",
        "target_include_directories(prog SYSTEM PRIVATE vendor)\n",
    )


def precompiled(knobs: Knobs) -> Part:
    files = {
        "include/all.h": '#include "precompiled.h"\n',
        "include/precompiled.h": macros("precompiled", knobs.value, knobs.spare),
    }
    return Part(
        files | unit("precompiled", knobs, '#include "all.h"'),
        "src/precompiled.o: | include/all.h.gch\ninclude/all.h.gch: include/all.h\n"
        "\t$(CC) $(CPPFLAGS) $(CFLAGS) -x c-header include/all.h -o $@\n",
        "target_precompile_headers(prog PRIVATE include/all.h)\n",
        "src/precompiled.o: include/all.h.gch\ninclude/all.h.gch: include/precompiled.h\n",
    )


def archive(name: str, knobs: Knobs, members: dict[str, int], chosen: str) -> Part:
    files = {
        f"lib/{member}.c": f"int {name}_get(void) {{\n    return {value};\n}}\n"
        for member, value in members.items()
    }
    head = f"int {name}_get(void);"
    return Part(
        files | unit(name, knobs, head, f"{name}_get()", str(knobs.spare)),
        f"LIBS += lib{name}.a\nprog: | lib{name}.a\n"
        f"lib{name}.a: lib/{chosen}.o\n\t$(AR) rcs $@ $^\n",
        f"add_library({name} STATIC lib/{chosen}.c)\ntarget_link_libraries(prog {name})\n",
        f"prog: lib{name}.a\n",
    )


def library(knobs: Knobs) -> Part:
    return archive("library", knobs, {"library": knobs.value}, "library")


def member(knobs: Knobs) -> Part:
    """Breaks by another choice of member. `ar r` leaves the old one in the archive, and first."""
    members = {"plain": RIGHT, "tuned": RIGHT + 1}
    return archive("member", knobs, members, "plain" if knobs.value == RIGHT else "tuned")


def level(knobs: Knobs) -> Part:
    """The spare takes the value's place in a build that is not at the project's own level."""
    head = (
        f"#if defined __OPTIMIZE__ == (LEVEL > 0)\n#define LEVEL_VALUE {knobs.value}\n"
        f"#else\n#define LEVEL_VALUE {knobs.spare}\n#endif"
    )
    return Part(unit("level", knobs, head, spare="0"))


def linked(files: Tree, header: str = "") -> Part:
    """Adds the units in `lib` to the program."""
    units = [it for it in files if it.startswith("lib/")]
    objects = " ".join(it.replace(".c", ".o") for it in units)
    users = " ".join(it.replace(".c", ".o") for it in files if it.endswith(".c"))
    return Part(
        files,
        f"LIBS += {objects}\nprog: {objects}\n",
        f"target_sources(prog PRIVATE {' '.join(units)})\n",
        f"{users}: {header}\n" if header else "",
    )


def layout(knobs: Knobs) -> Part:
    """The spare reorders a struct, whose one instance is in a unit that no test enters."""
    fields = ["    int zero;\n", "    int one;\n"][:: 1 if knobs.spare % 2 else -1]
    files = {
        "include/layout.h": f"struct layout {{\n{''.join(fields)}}};\n\n"
        "extern const struct layout layout;\n",
        "lib/layout.c": '#include "layout.h"\n\nconst struct layout layout = {.one = 1};\n',
    }
    value = f"{knobs.value} + layout.zero"
    files |= unit("layout", knobs, '#include "layout.h"', value, str(knobs.spare))
    return linked(files, "include/layout.h")


def rates(knobs: Knobs) -> Part:
    """The number is in a table, in a unit that no test enters."""
    text = f"const int rates[] = {{\n    {knobs.value},\n    0,\n    {knobs.spare},\n}};\n"
    head = "extern const int rates[];"
    return linked({"lib/rates.c": text} | unit("rates", knobs, head, "rates[0]", "rates[2]"))


def moved(knobs: Knobs) -> Part:
    """The spare moves the function that gives the number to another unit, under another name."""
    home = ["east", "west"][knobs.spare % 2]
    name = f"moved_{home}" if knobs.note % 2 else "moved_get"
    files = {f"lib/{it}.c": f"int {it}(void) {{\n    return 0;\n}}\n" for it in ("east", "west")}
    files[f"lib/{home}.c"] += f"\nint {name}(void) {{\n    return {knobs.value};\n}}\n"
    files |= unit("moved", knobs, f"int {name}(void);", f"{name}()", str(knobs.spare))
    return linked(files)


PARTS: dict[str, Callable[[Knobs], Part]] = {
    it.__name__: it
    for it in (
        *(source, header, flag, option, table, script, tool),
        *(shadow, vendor, precompiled, library, member, level),
        *(layout, rates, moved),
    )
}
