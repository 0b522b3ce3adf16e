"""The truth about a tree, from a plain build in an empty folder. Nothing here runs whybroke."""

import subprocess
import tempfile
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from differential_project import Design
from differential_site import site_in
from repository import ENVIRONMENT, Link, Tree, commit, git, write


class Oracle:
    """Tells the truth for as long as one part is barred."""

    def __init__(self, design: Design, barred: int) -> None:
        self.design, self.barred = design, barred
        self.tests = {it for it in design.tests if it.endswith(".in")}
        self.known: dict[frozenset[tuple[str, str]], set[str]] = {}

    def passing(self, tree: Tree) -> set[str]:
        """The tests that pass: none, if the tree does not build."""
        key = frozenset(tree.items())
        if key not in self.known:
            with tempfile.TemporaryDirectory() as name, site_in(Path(name), self.design) as site:
                site.bar(self.barred)
                write(site.project, tree)
                if self.design.setup.asks_git:
                    commit(site.project, "All")
                built = site.build()
                self.known[key] = {it for it in self.tests if built and site.passes(it)}
        return self.known[key]


def patched(tree: Tree, patch: Path) -> Tree | None:
    """What `git apply` makes of the tree, or None if it refuses."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder, tree)
        git(folder, "init", "--quiet", "--template=")
        command = ["git", "apply", str(patch)]
        if subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True).returncode:
            return None
        return {
            str(it.relative_to(folder)): Link(it.readlink()) if it.is_symlink() else it.read_text()
            for it in folder.rglob("*")
            if (it.is_symlink() or it.is_file()) and ".git" not in it.relative_to(folder).parts
        }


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
