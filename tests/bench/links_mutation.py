"""Draws two well-defined programs that differ in one line, and in what they print."""

import random
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple

import links_syntax as c
from links_evaluator import evaluate
from links_generator import ARITHMETIC, COMPARISONS, Generator
from links_run import Run, Undefined
from links_source import lines

KINDS = ("constant", "operator", "comparison", "index", "variable", "deleted", "added")
REMOVABLE = (c.Assign, c.CopyStruct, c.Memcpy, c.Call)
MUTATIONS_PER_PROGRAM = 12


class Pair(NamedTuple):
    kind: str
    site: int
    good: c.Program
    bad: c.Program
    passing: Run
    failing: Run


def draw_pair(seed: int) -> Pair:
    """The kind is drawn first, so that those that seldom change the output are not rare."""
    rng = random.Random(seed)
    kind = rng.choice(KINDS)
    while True:
        program = Generator(rng).program()
        try:
            run = evaluate(program)
        except Undefined:
            continue
        options = list(mutations(program, kind, rng))
        for site, new in rng.sample(options, min(len(options), MUTATIONS_PER_PROGRAM)):
            mutant = edit(program, site, new)
            try:
                other = evaluate(mutant)
            except Undefined:
                continue
            if other.output == run.output:
                continue
            if kind == "added":
                return Pair(kind, site, mutant, program, other, run)
            return Pair(kind, site, program, mutant, run, other)


def mutations(
    program: c.Program, kind: str, rng: random.Random
) -> Iterator[tuple[int, c.Statement | None]]:
    """Yields sites, each with its new statement, or with None to remove it."""
    texts = [it.text for it in lines(program)]
    # A diff cannot tell which of two equal lines was removed.
    unique = {it.site for it in lines(program) if texts.count(it.text) == 1}
    for function in program.functions:
        scope = [*function.parameters]
        scope += [it.variable for it in program.globals]
        for it in c.walk(function.body):
            if kind in ("deleted", "added"):
                if isinstance(it, REMOVABLE) and it.site in unique:
                    yield it.site, None
            elif not (function.name == "main" and isinstance(it, c.Return)):
                yield from ((it.site, new) for its, new in variants(it, scope, rng) if its == kind)
            if isinstance(it, c.Declare):
                scope.append(it.variable)


def variants(node: Any, scope: list[c.Variable], rng: random.Random) -> Iterator[tuple[str, Any]]:
    """Yields copies of a part of one line with one change each, and the kind of that change.

    Every copy has the shape of the original, so their operations align one to one.
    """
    if isinstance(node, c.Constant):
        yield "constant", c.Constant(abs(node.value + rng.choice([-2, -1, 1, 2])))
    elif isinstance(node, c.Variable):
        if others := [it for it in scope if it.type is node.type and it != node]:
            yield "variable", rng.choice(others)
    elif isinstance(node, tuple):
        for at, item in enumerate(node):
            for kind, new in variants(item, scope, rng):
                yield kind, (*node[:at], new, *node[at + 1 :])
    elif is_dataclass(node) and not isinstance(node, type):
        for name in (it.name for it in fields(node)):
            if name not in ("variable", "body", "otherwise"):
                for kind, new in variants(getattr(node, name), scope, rng):
                    yield "index" if name == "index" else kind, replace(node, **{name: new})
        if isinstance(node, c.Binary):
            compares = node.operator in COMPARISONS
            family = COMPARISONS if compares else ARITHMETIC
            operator = rng.choice([it for it in family if it != node.operator])
            yield "comparison" if compares else "operator", replace(node, operator=operator)


def edit(program: c.Program, site: int, new: c.Statement | None) -> c.Program:
    def within(block: c.Block) -> Iterator[c.Statement]:
        for it in block:
            if it.site == site:
                yield from [new] if new else []
            elif isinstance(it, c.If):
                yield c.If(it.site, it.condition, (*within(it.body),), (*within(it.otherwise),))
            elif isinstance(it, c.While):
                yield c.While(it.site, it.condition, (*within(it.body),))
            else:
                yield it

    functions = tuple(replace(it, body=(*within(it.body),)) for it in program.functions)
    return replace(program, functions=functions)
