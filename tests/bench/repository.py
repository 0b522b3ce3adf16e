"""Writes generated projects to disk, and their histories to git."""

import os
import subprocess
from pathlib import Path

# The text of each file, by its path from the project's root.
Tree = dict[str, str]


class Link(str):
    """Stands in a tree for a symbolic link to this path."""


# Neither the user's settings of git nor an enclosing `make` may reach a generated project. Fixed
# names and dates give a seed the same commit ids in every run.
ENVIRONMENT = {
    **{
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GIT_", "MAKE", "MFLAGS", "WHYBROKE_"))
    },
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in (
            ("NAME", "Benchmark"),
            ("EMAIL", "benchmark@example.com"),
            ("DATE", "2020-01-01T00:00:00Z"),
        )
    },
}


def git(folder: Path, *arguments: str) -> str:
    command = ["git", *arguments]
    return subprocess.check_output(command, cwd=folder, env=ENVIRONMENT, text=True).strip()


def write(folder: Path, tree: Tree, before: Tree | None = None) -> None:
    """Touches only the files that differ from `before`, as an editor or a checkout would."""
    before = before or {}
    for name in before.keys() - tree.keys():
        (folder / name).unlink()
    for name, text in tree.items():
        if before.get(name) != text:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(text, Link):
                (folder / name).symlink_to(text)
            else:
                (folder / name).write_text(text)


def commit(folder: Path, subject: str) -> str:
    """Commits the working tree, in a new repository if there is none, and returns the id."""
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "-c", "maintenance.auto=false", "commit", "--quiet", "--message", subject)
    return git(folder, "rev-parse", "HEAD")
