"""What the evaluator records of one run."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

# One operation of one execution of a line, such as a load, a sum or the store of one cell. It is
# named by its execution index: the calls and the iterations that it lies in, its site, and its
# number within the line. Operations of two versions that have the same name correspond, and
# names sort in the order of execution.
Operation = tuple[int, ...]


def site_of(operation: Operation) -> int:
    return operation[-2]


class Cell(NamedTuple):
    """One int or pointer in memory. Its frame is the call that made it, or () for a global."""

    frame: Operation
    variable: str
    offset: int

    def plus(self, cells: int) -> "Cell":
        return Cell(self.frame, self.variable, self.offset + cells)


# Stands for the position in the output, which every printf reads and moves.
OUTPUT = Cell((), "stdout", 0)


class Kind(IntEnum):
    """The kinds of dependence, weakest first."""

    DATA = 0
    ADDRESS = 1
    CONTROL = 2
    OMITTED = 3


class Dependence(NamedTuple):
    cause: Operation
    effect: Operation
    kind: Kind


class Read(NamedTuple):
    reader: Operation
    cell: Cell
    writer: Operation


class Undefined(Exception):
    """The program has undefined behaviour, or runs for too long."""


@dataclass
class Run:
    operations: set[Operation] = field(default_factory=set)
    dependences: list[Dependence] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    writes: set[tuple[Operation, Cell]] = field(default_factory=set)
    output: str = ""
    # The site of the printf, for each byte of the output.
    printers: list[int] = field(default_factory=list)
