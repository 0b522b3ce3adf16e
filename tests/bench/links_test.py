"""Tests the evaluator and the judge of links.py, on programs of a few lines. Starts no process."""

import unittest

import links_syntax as c
from links_evaluator import evaluate
from links_graph import Graph
from links_judge import Judge, Step
from links_mutation import Pair, draw_pair, edit
from links_run import Undefined
from links_source import FILE, source

M, N, K = (c.Variable(it, c.Type.INT) for it in "mnk")
A, B = (c.Variable(it, c.Type.INTS) for it in "ab")
S, T = (c.Variable(it, c.Type.STRUCT) for it in "st")
P = c.Variable("p", c.Type.INT_POINTER)
ZERO, ONE, TWO = map(c.Constant, range(3))


def program(*body: c.Statement, callee: c.Function | None = None) -> c.Program:
    """The globals start as zeros. Sites from 10 are the callee's, and from 21 those of `main`."""
    shared = tuple(
        c.Declare(site, it, (ZERO,) * it.type.cells)
        for site, it in enumerate((M, N, A, B, S, T), start=1)
    )
    main = c.Function(20, "main", (), True, body)
    return c.Program(shared, (callee, main) if callee else (main,))


def mutate(good: c.Program, site: int, new: c.Statement | None) -> Judge:
    bad = edit(good, site, new)
    kind = "constant" if new else "deleted"
    return Judge(Pair(kind, site, good, bad, evaluate(good), evaluate(bad)))


class Dependences(unittest.TestCase):
    def check(self, subject: c.Program | Judge, expected: dict[tuple[int, int], str]) -> None:
        """Takes the kinds of all paths between some pairs of sites."""
        if isinstance(subject, Judge):
            graph = subject.graph
        else:
            graph = Graph(evaluate(subject), evaluate(subject))
        for (cause, effect), names in expected.items():
            kinds = sorted(kind for site, kind in graph.reach(cause) if site == effect)
            self.assertEqual(" ".join(it.name.lower() for it in kinds), names, (cause, effect))

    def test_a_write_ends_the_dependence_on_the_one_before(self) -> None:
        subject = program(c.Assign(21, M, ONE), c.Assign(22, M, ONE), c.Print(23, M))
        self.check(subject, {(21, 23): "", (22, 23): "data", (23, 22): ""})

    def test_copies_keep_cells_apart(self) -> None:
        for copy in c.CopyStruct(23, T, S), c.Memcpy(23, T, S, TWO):
            writes = c.Assign(21, c.Field(S, "x"), ONE), c.Assign(22, c.Field(S, "y"), ONE)
            subject = program(*writes, copy, c.Print(24, c.Field(T, "y")))
            self.check(subject, {(21, 24): "", (22, 24): "data"})

    def test_pointers_and_indexes_choose_cells(self) -> None:
        subject = program(
            c.Assign(21, M, ONE),
            c.Declare(22, P, (c.Address(c.Element(A, M)),)),
            c.Assign(23, c.Pointee(P), TWO),
            c.Print(24, c.Element(A, ONE)),
        )
        # The pointer itself reaches its use as data, but what it points at does not inherit that.
        self.check(subject, {(21, 22): "data", (21, 23): "data address", (22, 24): "address"})

    def test_a_branch_controls_its_body_and_omits_the_other_side(self) -> None:
        branch = c.If(21, ONE, (c.Assign(22, M, ONE),), (c.Assign(23, N, ONE),))
        subject = program(branch, c.Print(24, M), c.Print(25, N), c.Print(26, ONE))
        self.check(subject, {(21, 24): "control", (21, 25): "omitted", (21, 26): "", (23, 25): ""})

    def test_an_early_return_controls_or_omits_the_rest(self) -> None:
        body = c.If(11, K, (c.Return(12, None),)), c.Assign(13, N, ONE)
        callee = c.Function(10, "f", (K,), False, body)
        for argument, kind in (ZERO, "control"), (ONE, "omitted"):
            calls = c.Call(21, None, "f", (argument,)), c.Print(22, N), c.Print(23, M)
            self.check(program(*calls, callee=callee), {(11, 22): kind, (11, 23): ""})

    def test_only_a_used_argument_reaches_the_result(self) -> None:
        callee = c.Function(10, "f", (K, P), True, (c.Return(11, K),))
        subject = program(
            c.Assign(21, M, ONE),
            c.Assign(22, N, ONE),
            c.Call(23, M, "f", (M, c.Address(c.Element(A, N)))),
            c.Print(24, M),
            callee=callee,
        )
        self.check(subject, {(21, 10): "data", (21, 24): "data", (22, 24): "", (11, 23): "data"})

    def test_a_loop_carries_values_backwards(self) -> None:
        body = c.Print(22, M), c.Assign(23, M, c.Binary(M, "+", ONE))
        subject = program(c.While(21, c.Binary(M, "<", TWO), body), c.Print(24, N))
        self.assertEqual(evaluate(subject).output, "r22 0\nr22 1\nr24 0\n")
        self.check(subject, {(23, 22): "data control", (21, 24): ""})

    def test_a_write_that_went_elsewhere_is_omitted(self) -> None:
        good = program(
            c.Assign(21, M, ONE),
            c.Assign(22, c.Element(A, M), TWO),
            c.Print(23, c.Element(A, ONE)),
            c.Print(24, c.Element(A, ZERO)),
        )
        judge = mutate(good, 21, c.Assign(21, M, TWO))
        self.check(judge, {(21, 23): "address omitted", (21, 24): ""})

    def test_undefined_programs_are_refused(self) -> None:
        for statement in (
            c.Print(21, c.Element(A, c.Constant(4))),
            c.Print(21, c.Binary(c.Constant(2**30), "*", TWO)),
            c.Memcpy(21, c.Element(A, ZERO), c.Element(A, ONE), TWO),
            c.Memcpy(21, c.Element(A, c.Constant(3)), c.Element(B, ZERO), TWO),
            c.While(21, ONE, ()),
        ):
            self.assertRaises(Undefined, evaluate, program(statement))

    def test_a_path_leads_from_every_mutation_to_its_symptom(self) -> None:
        for seed in range(50):
            judge = Judge(draw_pair(seed))
            self.assertIn(judge.symptom, dict(judge.graph.reach(judge.mutation)), seed)

    def test_a_seed_gives_the_same_programs(self) -> None:
        self.assertEqual(source(draw_pair(7).bad), source(draw_pair(7).bad))


class Chains(unittest.TestCase):
    GOOD = program(
        c.Assign(21, c.Field(S, "x"), ONE),
        c.Assign(22, M, ONE),
        c.Print(23, c.Field(S, "x")),
        c.Assign(24, N, M),
        c.Print(25, N),
    )
    judge = mutate(GOOD, 22, c.Assign(22, M, TWO))

    def chain(self, *steps: tuple[int, str | None, int | None]) -> list[Step]:
        return [Step(FILE, int(self.judge.lines_of(it[0])), *it[1:]) for it in steps]

    def test_a_true_chain_passes_with_or_without_its_middle(self) -> None:
        for chain in (
            self.chain((22, None, None), (24, "data", 1), (25, "data", 2)),
            self.chain((22, None, None), (25, "data", 1)),
        ):
            self.assertEqual(list(self.judge.false_links(chain)), [])
            self.assertIsNone(self.judge.gap(chain))

    def test_invented_links_are_false(self) -> None:
        for step in (
            (23, "data", 1),
            *((25, it, 1) for it in ("address", "control", "omitted", "library", None)),
            *((25, "data", it) for it in (None, 0, 2)),
        ):
            chain = self.chain((22, None, None), step)
            self.assertEqual(len(list(self.judge.false_links(chain))), 1, step)

    def test_chains_with_a_gap_are_broken(self) -> None:
        for chain in (
            self.chain(),
            self.chain((24, None, None), (25, "data", 1)),
            self.chain((22, None, None), (24, "data", 1)),
            self.chain((22, None, None), (24, None, None), (25, "data", 2)),
            self.chain((21, None, None), (23, "data", 1), (22, "data", 2), (25, "data", 3)),
        ):
            self.assertIsNotNone(self.judge.gap(chain), chain)

    def test_only_its_neighbours_stand_for_a_deleted_line(self) -> None:
        judge = mutate(self.GOOD, 22, None)
        before, last = int(judge.lines_of(21)), Step(FILE, int(judge.lines_of(25)), "omitted", 1)
        for line in range(before - 1, before + 3):
            chain = [Step(FILE, line), last]
            self.assertEqual(judge.gap(chain) is None, line in (before, before + 1))
        self.assertEqual(list(judge.false_links([Step(FILE, before), last])), [])


if __name__ == "__main__":
    unittest.main()
