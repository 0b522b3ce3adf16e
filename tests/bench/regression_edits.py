"""Edits of five kinds to one line of a C or C++ source, or to the function around it."""

import random
import re
from collections.abc import Callable

from mutants import MUTATIONS

# Each gets the lines and the index of one. It returns the new lines, or `None` if it does not fit.
Edit = Callable[[list[str], int, random.Random], list[str] | None]

COMMENT = re.compile(r"\s*/[/*].*")
ASSIGNMENT = re.compile(r"(\s+)([\w.>\[\]-]+) [-+|&]?= .*;")
STATEMENT = re.compile(r"(?i)\s+(?!return|\w*assert)[\w*(][^ ]*( [-+|&]?= |\+\+|--|\().*;")
LOCAL = re.compile(r"\s+(?:int|size_t|unsigned|double) (\w+)\b")
# A longer function is not rewritten.
FUNCTION_LINES = 120


def code(line: str) -> str:
    return COMMENT.sub("", line)


def is_statement(lines: list[str], index: int) -> bool:
    """Whether a line is a whole statement, and not the body of an `if` or a loop."""
    own, before = code(lines[index]), code(lines[index - 1]).rstrip()
    is_whole = own.count("(") == own.count(")") and before[-1:] in ("", ";", "{", "}")
    return is_whole and bool(STATEMENT.fullmatch(own))


def change(lines: list[str], index: int, chance: random.Random) -> list[str] | None:
    tight = [(old.strip(), new.strip()) for old, new in MUTATIONS if "=" in old]
    fitting = [(old, new) for old, new in MUTATIONS + tight if old in code(lines[index])]
    if not fitting or "assert" in lines[index].lower():
        return None
    return [*lines[:index], lines[index].replace(*chance.choice(fitting), 1), *lines[index + 1 :]]


def add(lines: list[str], index: int, chance: random.Random) -> list[str] | None:
    if not is_statement(lines, index):
        return None
    assignment = ASSIGNMENT.fullmatch(code(lines[index]))
    added = lines[index]
    if assignment:
        added = "".join(assignment.groups()) + chance.choice(["++;", "--;", " = 0;"])
    return [*lines[: index + 1], added, *lines[index + 1 :]]


def delete(lines: list[str], index: int, _: random.Random) -> list[str] | None:
    return lines[:index] + lines[index + 1 :] if is_statement(lines, index) else None


def move(lines: list[str], index: int, chance: random.Random) -> list[str] | None:
    """Down, past one to three statements."""
    end = index + 1 + chance.randint(1, 3)
    if end >= len(lines) or not all(is_statement(lines, it) for it in range(index, end)):
        return None
    return [*lines[:index], *lines[index + 1 : end], lines[index], *lines[end:]]


def rewrite(lines: list[str], index: int, chance: random.Random) -> list[str] | None:
    """Renames the function's locals and gives each statement another form, around one change."""
    changed = change(lines, index, chance)
    start = next(it for it in range(index, -1, -1) if it == 0 or re.match(r"[^\s#]", lines[it])) + 1
    end = next((it for it in range(index, len(lines)) if lines[it].startswith("}")), len(lines))
    if not changed or end - start > FUNCTION_LINES:
        return None
    names = [it[1] for it in map(LOCAL.match, lines[start:end]) if it]

    def reworded(number: int) -> str:
        line = changed[number]
        if is_statement(changed, number):
            line = re.sub(r"\S.*", r"do { \g<0> } while (0);", code(line))
        for name in names:
            line = re.sub(rf"(?<![.>\w\"'%\\]){name}\b(?![\"'])", f"own_{name}", line)
        return line if line.startswith("#") else f" {line}"

    return [*lines[:start], *map(reworded, range(start, end)), *lines[end:]]


EDITS: list[Edit] = [change, add, delete, move, rewrite]
