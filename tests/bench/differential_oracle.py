"""The truth about a tree, from a plain build in an empty folder. Nothing here runs whybroke."""

import subprocess
import tempfile
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from differential_project import Design
from repository import ENVIRONMENT, Tree, git, write


def shell(command: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, shell=True, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True
    )


class Oracle:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.tests = {it for it in design.tests if it.endswith(".in")}
        self.known: dict[frozenset[tuple[str, str]], set[str]] = {}

    def passing(self, tree: Tree) -> set[str]:
        """The tests that pass: none, if the tree does not build."""
        key = frozenset(tree.items())
        if key not in self.known:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                write(folder, tree)
                build = " && ".join(filter(None, [self.design.configure, self.design.build]))
                built = shell(build, folder).returncode == 0
                self.known[key] = {it for it in self.tests if built and self.passes(it, folder)}
        return self.known[key]

    def passes(self, test: str, folder: Path) -> bool:
        result = shell(self.design.run.format(test), folder)
        expected = self.design.tests[test.removesuffix(".in") + ".out"]
        return result.returncode == 0 and result.stdout == expected


def patched(tree: Tree, patch: Path) -> Tree | None:
    """What `git apply` makes of the tree, or None if it refuses."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder, tree)
        git(folder, "init", "--quiet", "--template=")
        command = ["git", "apply", str(patch)]
        if subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True).returncode:
            return None
        files = [it.relative_to(folder) for it in folder.rglob("*") if it.is_file()]
        return {str(it): (folder / it).read_text() for it in files if it.parts[0] != ".git"}


def less_one_hunk(bad: Tree, twin: Tree) -> Iterator[tuple[str, Tree]]:
    """For each hunk between the two: its place in `bad`, and the twin without it."""
    for name in sorted(bad.keys() | twin.keys()):
        if name not in bad:
            yield name, {it: text for it, text in twin.items() if it != name}
            continue
        old, new = (it.get(name, "").splitlines(keepends=True) for it in (bad, twin))
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            if kind != "equal":
                text = "".join(new[:new_start] + old[start:end] + new[new_end:])
                yield f"{name}:{start + 1}", twin | {name: text}
