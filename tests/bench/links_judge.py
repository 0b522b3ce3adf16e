"""Judges a reported chain by the true dependences."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from links_graph import Graph
from links_mutation import Pair
from links_run import Kind
from links_source import FILE, lines

# The programs have no thread, no child and no call without a summary, so other links are false.
LINKS = {it.name.lower(): it for it in Kind}


class Step(NamedTuple):
    file: str
    line: int
    link: str | None = None
    follows: int | None = None
    role: str = "change"


class Judge:
    def __init__(self, pair: Pair) -> None:
        self.graph = Graph(pair.passing, pair.failing)
        self.mutation = pair.site
        self.symptom = symptom(pair)
        # The sites that each line of the bad version may stand for.
        self.sites = {
            number: {it.site} if it.site else set()
            for number, it in enumerate(lines(pair.bad), start=1)
        }
        if pair.kind == "deleted":
            before = [it.site for it in lines(pair.good)].index(pair.site)
            self.sites[before].add(pair.site)
            self.sites[before + 1].add(pair.site)

    def false_links(self, chain: list[Step]) -> Iterator[str]:
        for number, step in enumerate(chain, start=1):
            if step.link is None and step.follows is None:
                continue
            claim = f"step {number} (line {step.line}) has the link {step.link}"
            cause = earlier(chain, number)
            if cause is None:
                yield f"{claim}, and follows {step.follows}, which is no earlier step"
            elif step.link not in (true := self.links(chain[cause - 1], step)):
                origin = f"step {cause} (line {chain[cause - 1].line})"
                yield f"{claim} from {origin}; true: {', '.join(true) or 'none'}"

    def links(self, cause: Step, effect: Step) -> list[str]:
        """Returns every link that would be true between the two steps."""
        reached = {it for site in self.sites_of(cause) for it in self.graph.reach(site)}
        kinds = {kind for site, kind in reached if site in self.sites_of(effect)}
        return [name for name, kind in LINKS.items() if kind in kinds]

    def gap(self, chain: list[Step]) -> str | None:
        """Says why the chain does not run from the mutation to the symptom, if it does not."""
        if not chain:
            return "there are no steps"
        mutated = {at for at, it in enumerate(chain, start=1) if self.mutation in self.sites_of(it)}
        place = f"the mutation (line {self.lines_of(self.mutation)})"
        if not mutated:
            return f"no step is on {place}"
        # Only origins and the test that has chosen it may lead up to the mutated line.
        origins = {at for at, it in enumerate(chain, start=1) if it.role == "origin"}
        told = ([at for at in ancestry(chain, it) if at not in origins] for it in mutated)
        if not any(mutated.issuperset(it[:-1]) for it in told):
            return f"no strand starts at {place}"
        if self.symptom not in self.sites_of(chain[-1]):
            printf = f"the printf (line {self.lines_of(self.symptom)})"
            return f"the last step is on line {chain[-1].line}, not on {printf}"
        if mutated.isdisjoint(ancestry(chain, len(chain))):
            return f"the last step does not lead back to {place}"
        return None

    def sites_of(self, step: Step) -> set[int]:
        return self.sites.get(step.line, set()) if step.file == FILE else set()

    def lines_of(self, site: int) -> str:
        return " or ".join(str(line) for line, sites in self.sites.items() if site in sites)


def symptom(pair: Pair) -> int:
    """Returns the site of the printf of the first wrong byte, or of the first missing one."""
    right = len(os.path.commonprefix([pair.passing.output, pair.failing.output]))
    return (pair.failing if right < len(pair.failing.output) else pair.passing).printers[right]


def earlier(chain: list[Step], number: int) -> int | None:
    follows = chain[number - 1].follows
    return follows if follows is not None and 1 <= follows < number else None


def ancestry(chain: list[Step], number: int) -> list[int]:
    """Returns the numbers of the steps from this one back to the start of its strand."""
    cause = earlier(chain, number)
    return [number, *(ancestry(chain, cause) if cause else [])]
