"""Draws random programs. One may overflow or never end, which only the evaluator can tell."""

import itertools
import random

import links_syntax as c
from links_syntax import Type

ARITHMETIC = ("+", "-", "*", "^", "|", "&")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
POINTERS = (Type.INT_POINTER, Type.STRUCT_POINTER)
GLOBALS = (Type.INT, Type.INT, Type.INTS, Type.INTS, Type.STRUCT, Type.STRUCTS)
PREFIXES = dict(zip(Type, ("n", "a", "s", "t", "p", "q"), strict=True))


class Generator:
    """There are no global pointers and no pointer results, so no pointer outlives its target."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.sites = itertools.count(1)
        self.names = itertools.count(1)
        self.scope: list[c.Variable] = []
        self.functions: list[c.Function] = []
        self.uncalled: list[c.Function] = []
        self.counters: list[c.Variable] = []
        self.has_result = False
        self.in_main = False

    def program(self) -> c.Program:
        shared = tuple(self.declare(it) for it in GLOBALS)
        for name in [*"fgh"[: self.rng.randint(1, 3)], "main"]:
            self.scope = [it.variable for it in shared]
            self.functions.append(self.function(name))
            self.uncalled.append(self.functions[-1])
        return c.Program(shared, tuple(self.functions))

    def function(self, name: str) -> c.Function:
        rng, site = self.rng, next(self.sites)
        self.in_main = name == "main"
        self.has_result = self.in_main or rng.random() < 0.7
        count = 0 if self.in_main else rng.randint(1, 3)
        kinds = rng.choices([Type.INT, *POINTERS], [3, 1, 1], k=count)
        parameters = tuple(map(self.variable, kinds))
        self.scope += parameters
        extras = [it for it in (Type.INT, Type.INTS, Type.STRUCT, *POINTERS) if rng.random() < 0.4]
        body: list[c.Statement] = [self.declare(it) for it in (Type.INT, *extras)]
        self.counters = [c.Variable(f"i{next(self.names)}", Type.INT)] * (rng.random() < 0.6)
        body += [c.Declare(next(self.sites), it, (c.Constant(0),)) for it in self.counters]
        body += self.block(rng.randint(3, 6), 0)
        if self.in_main:
            while self.uncalled:
                body += [self.call(self.uncalled[-1]), *self.block(rng.randint(0, 2), 0)]
            body += [c.Print(next(self.sites), self.int_place()) for _ in range(rng.randint(2, 4))]
        if self.has_result:
            body.append(self.leave())
        return c.Function(site, name, parameters, self.has_result, tuple(body))

    def variable(self, kind: Type) -> c.Variable:
        return c.Variable(f"{PREFIXES[kind]}{next(self.names)}", kind)

    def declare(self, kind: Type) -> c.Declare:
        values = tuple(
            self.value(kind) if kind in POINTERS else self.constant() for _ in range(kind.cells)
        )
        self.scope.append(self.variable(kind))
        return c.Declare(next(self.sites), self.scope[-1], values)

    def block(self, length: int, depth: int) -> c.Block:
        return tuple(it for _ in range(length) for it in self.statements(depth))

    def statements(self, depth: int) -> c.Block:
        rng, pointers = self.rng, self.visible(*POINTERS)
        weights = {
            "assign": 10,
            "point": 2 * bool(pointers),
            "copy": 1.5,
            "memcpy": 1.5,
            "call": 3 * bool(self.functions),
            "print": 0.5,
            "if": 4 * (depth < 2),
            "while": 4 * (depth < 2 and bool(self.counters)),
        }
        match rng.choices(list(weights), list(weights.values()))[0]:
            case "assign":
                return (c.Assign(next(self.sites), self.int_place(), self.expression(2)),)
            case "point":
                pointer = rng.choice(pointers)
                return (c.Assign(next(self.sites), pointer, self.value(pointer.type)),)
            case "copy":
                return (c.CopyStruct(next(self.sites), self.struct_place(), self.struct_place()),)
            case "memcpy":
                return (self.memcpy(),)
            case "call":
                return (self.call(rng.choice(self.functions)),)
            case "print":
                return (c.Print(next(self.sites), self.int_place()),)
            case "if":
                return (self.branch(depth),)
            case _:
                return self.loop(depth)

    def branch(self, depth: int) -> c.If:
        rng, site = self.rng, next(self.sites)
        condition = c.Binary(self.int_place(), rng.choice(COMPARISONS), self.expression(0))
        if not self.in_main and rng.random() < 0.35:
            return c.If(site, condition, (*self.block(rng.randint(0, 1), 2), self.leave()))
        body = self.block(rng.randint(1, 2), depth + 1)
        return c.If(site, condition, body, self.block(rng.choice([0, 0, 1, 2]), depth + 1))

    def loop(self, depth: int) -> c.Block:
        counter, site = self.counters.pop(), next(self.sites)
        bound: c.Expression = c.Constant(self.rng.randint(2, 4))
        if self.rng.random() < 0.3:
            bound = c.Binary(self.int_place(), "&", c.Constant(3))
        self.scope.append(counter)
        body = self.block(self.rng.randint(1, 3), depth + 1)
        step = c.Assign(next(self.sites), counter, c.Binary(counter, "+", c.Constant(1)))
        return (c.While(site, c.Binary(counter, "<", bound), (*body, step)),)

    def leave(self) -> c.Return:
        value = c.Constant(0) if self.in_main else self.expression(2)
        return c.Return(next(self.sites), value if self.has_result else None)

    def call(self, callee: c.Function) -> c.Call:
        self.uncalled = [it for it in self.uncalled if it is not callee]
        target = self.rng.choice(self.visible(Type.INT)) if callee.has_result else None
        arguments = tuple(self.value(it.type) for it in callee.parameters)
        return c.Call(next(self.sites), target, callee.name, arguments)

    def memcpy(self) -> c.Memcpy:
        rng, site = self.rng, next(self.sites)
        if rng.random() < 0.3:
            return c.Memcpy(site, self.struct_place(), self.struct_place(), c.Constant(3))
        arrays = rng.sample(self.visible(Type.INTS), 2)
        target, origin = (c.Element(it, self.index(2)) for it in arrays)
        return c.Memcpy(site, target, origin, self.index(4, least=1))

    def value(self, kind: Type) -> c.Expression:
        if kind is Type.INT:
            return self.expression(1)
        return c.Address(self.int_place() if kind is Type.INT_POINTER else self.struct_place())

    def expression(self, depth: int) -> c.Expression:
        if depth and self.rng.random() < 0.7:
            operator = self.rng.choices(ARITHMETIC, [6, 4, 2, 2, 1, 1])[0]
            return c.Binary(self.int_place(), operator, self.expression(depth - 1))
        return self.constant() if self.rng.random() < 0.4 else self.int_place()

    def int_place(self) -> c.Place:
        variable = self.rng.choice(self.scope + self.visible(Type.INT, *POINTERS))
        match variable.type:
            case Type.INT:
                return variable
            case Type.INTS:
                return c.Element(variable, self.index(4))
            case Type.INT_POINTER:
                return c.Pointee(variable)
            case _:
                return c.Field(self.struct_in(variable), self.rng.choice(c.FIELDS))

    def struct_place(self) -> c.Place:
        holders = self.visible(Type.STRUCT, Type.STRUCTS, Type.STRUCT_POINTER)
        return self.struct_in(self.rng.choice(holders))

    def struct_in(self, variable: c.Variable) -> c.Place:
        if variable.type is Type.STRUCTS:
            return c.Element(variable, self.index(2))
        return variable if variable.type is Type.STRUCT else c.Pointee(variable)

    def index(self, limit: int, least: int = 0) -> c.Expression:
        """The limit is a power of two."""
        if self.rng.random() < 0.4:
            return c.Constant(self.rng.randrange(least, limit))
        return c.Binary(self.rng.choice(self.visible(Type.INT)), "&", c.Constant(limit - 1))

    def constant(self) -> c.Constant:
        return c.Constant(self.rng.randint(1, 12))

    def visible(self, *kinds: Type) -> list[c.Variable]:
        return [it for it in self.scope if it.type in kinds]
