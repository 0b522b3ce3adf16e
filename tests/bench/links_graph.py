"""Joins the dependences of both runs, and finds the paths between lines."""

from collections import defaultdict
from collections.abc import Iterator

from links_run import Cell, Dependence, Kind, Operation, Run, site_of


class Graph:
    """An operation that both runs performed is one node, so a path may change runs there."""

    def __init__(self, passing: Run, failing: Run) -> None:
        self.operations: dict[int, list[Operation]] = defaultdict(list)
        for operation in passing.operations | failing.operations:
            self.operations[site_of(operation)].append(operation)
        only_passing = passing.operations - failing.operations
        only_passing |= {writer for writer, _ in passing.writes - failing.writes}
        self.effects: dict[Operation, set[tuple[Operation, Kind]]] = defaultdict(set)
        for cause, effect, kind in (
            *passing.dependences,
            *failing.dependences,
            *omissions(passing, failing),
            *omissions(failing, passing),
        ):
            self.effects[cause].add((effect, kind))
        for cause, effect, _ in passing.dependences:
            if cause in only_passing or effect in only_passing:
                self.effects[cause].add((effect, Kind.OMITTED))

    def reach(self, site: int) -> set[tuple[int, Kind]]:
        """Returns the end and the strongest kind of every path from an execution of the site.

        The empty path counts as data, since two steps may tell of one value.
        """
        pending = [(it, Kind.DATA) for it in self.operations.get(site, ())]
        seen = set(pending)
        while pending:
            operation, strongest = pending.pop()
            for effect, kind in self.effects.get(operation, ()):
                state = effect, max(strongest, kind)
                if state not in seen:
                    seen.add(state)
                    pending.append(state)
        return {(site_of(operation), kind) for operation, kind in seen}


def omissions(run: Run, other: Run) -> Iterator[Dependence]:
    """Links each write that only `other` made to the reads of `run` that it would have changed."""
    missing: dict[Cell, list[Operation]] = defaultdict(list)
    for writer, cell in other.writes - run.writes:
        missing[cell].append(writer)
    for read in run.reads:
        for writer in missing.get(read.cell, ()):
            if read.writer < writer < read.reader:
                yield Dependence(writer, read.reader, Kind.OMITTED)
