"""Times `whybroke impact`, and compares its edges with the calls in bytecode and machine code.

usage: impact.py WHYBROKE

The libraries are modules of the JDK, from Debian's packages, and Luau's parser and compiler.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from costs import run
from materialize import crate_dir, materialize
from mutants import CASES

MODULES = ["java.net.http", "jdk.jshell"]
CLASSES = 1000
INVOCATION = re.compile(r"// (?:Interface)?Method ([\w/$]+)\.|REF_\w+ ([\w/$]+)\.[^:]+:\(")


def impact(whybroke: str, title: str, folder: Path, options: str = "") -> dict[str, Any]:
    out = folder.with_name("out")
    cost = run(f"{whybroke} impact {folder} --out {out} {options}", folder)
    found: dict[str, Any] = json.loads((out / "impact.json").read_text())
    complete = sum(it["complete"] for it in found["defects"])
    print(
        f"{title:28} {len(found['nodes'])} nodes, {len(found['edges'])} edges,"
        f" {len(found['unresolved'])} of {found['calls']} calls unresolved;"
        f" {complete} of {len(found['defects'])} searches complete; {cost.seconds:.1f} s"
    )
    return found


def unpack_jdk(work: Path) -> None:
    """The sources and the bytecode must be of one release, which the installed JDK need not be."""
    version = subprocess.check_output(["javap", "-version"], text=True).split(".")[0]
    run(f"apt-get download -qq openjdk-{version}-source openjdk-{version}-jdk-headless", work)
    for package in work.glob("*.deb"):
        run(f"dpkg-deb -x {package} package", work)
    with zipfile.ZipFile(next(it for it in work.glob("package/**/src.zip") if it.is_file())) as own:
        own.extractall(work, [it for it in own.namelist() if it.split("/")[0] in MODULES])
    for module in MODULES:
        jmod = next(work.glob(f"package/usr/lib/jvm/*/jmods/{module}.jmod"))
        run(f"jmod extract --dir {module}-classes {jmod}", work)


def bytecode_edges(classes: Path, nodes: set[str]) -> set[tuple[str, str]]:
    """An anonymous or local class counts as the class around it."""

    def node(name: str) -> str:
        return re.sub(r"\$\d.*", "", name).replace("/", ".").replace("$", ".")

    listing = subprocess.check_output(["javap", "-p", "-v", *classes.rglob("*.class")], text=True)
    edges = set()
    for part in listing.split("Classfile ")[1:]:
        caller = node(re.findall(r"this_class: .*// (\S+)", part)[0])
        for method, reference in INVOCATION.findall(part):
            edges.add((caller, node(method or reference)))
    return {it for it in edges if it[0] != it[1] and nodes.issuperset(it)}


def symbol_edges(library: Path, nodes: set[str]) -> set[tuple[str, str]]:
    """Between classes, by the names of the symbols, so with no debug information."""

    def node(symbol: str) -> str:
        name = symbol.replace("(anonymous namespace)::", "").split("(")[0]
        while re.search(r"<[^<>]*>", name):
            name = re.sub(r"<[^<>]*>", "", name)
        return name.split("::operator")[0] if "::operator" in name else name.rpartition("::")[0]

    command = ["objdump", "--disassemble", "--demangle", "--no-show-raw-insn", str(library)]
    edges, caller = set(), ""
    for line in subprocess.check_output(command, text=True).splitlines():
        if start := re.fullmatch(r"\w+ <(.*)>:", line):
            caller = node(start[1]).split(" ")[-1]
        elif call := re.search(r"\scall\s+\w+ <(.*)>", line):
            edges.add((caller, node(call[1]).split(" ")[-1]))
    return {it for it in edges if it[0] != it[1] and nodes.issuperset(it)}


def compare_with_objdump(whybroke: str, work: Path) -> None:
    materialize(CASES / "luau-multiple-assignment", work / "luau")
    sources, library = work / "luau/src", work / "luau.so"
    shutil.rmtree(sources / "VM")
    includes = " ".join(f"-I{it}" for it in sources.glob("*/include"))
    run(f"sh -c 'c++ -std=c++17 -g -shared -fPIC {includes} */src/*.cpp -o {library}'", sources)
    for title, options in [
        ("Luau, from its sources", ""),
        ("Luau, built", f"--binaries {library}"),
    ]:
        found = impact(whybroke, title, sources, options)
        classes = {it for it in found["nodes"] if "." not in it}
        ours = {
            it for it in ((it["from"], it["to"]) for it in found["edges"]) if classes >= set(it)
        }
        print_agreement("objdump", ours, symbol_edges(library, classes))


def print_agreement(peer: str, ours: set[tuple[str, str]], truth: set[tuple[str, str]]) -> None:
    both = len(ours & truth)
    print(f"  against {peer}: precision {both / len(ours):.1%}, recall {both / len(truth):.1%}")


def generate(folder: Path) -> None:
    """Each class calls three others: one always, one perhaps, and a few of them back."""
    chance = random.Random(1)
    folder.mkdir()
    for own in range(CLASSES):
        first, second = (min(own + chance.randint(1, 30), CLASSES - 1) for _ in range(2))
        third = own + chance.randint(1, 30) * (-1 if chance.random() < 0.05 else 1)
        body = f"C{first}.f(x); if (x) C{second}.f(x); C{min(max(third, 0), CLASSES - 1)}.f(x);"
        text = f"class C{own} {{ static void f(boolean x) {{ {body} }} }}\n"
        (folder / f"C{own}.java").write_text(text)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    whybroke = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        unpack_jdk(work)
        for module in MODULES:
            found = impact(whybroke, module, work / module)
            ours = {(it["from"], it["to"]) for it in found["edges"]}
            truth = bytecode_edges(work / f"{module}-classes", set(found["nodes"]))
            print_agreement("javap", ours, truth)
        compare_with_objdump(whybroke, work)
        shutil.copytree(next(crate_dir("lua-src", "547.0.0").glob("lua-5.4*")), work / "lua")
        impact(whybroke, "Lua 5.4", work / "lua")
        generate(work / "generated")
        impact(whybroke, "generated, each node", work / "generated")
        impact(whybroke, "generated, one defect", work / "generated", "--defect C0")


if __name__ == "__main__":
    main()
