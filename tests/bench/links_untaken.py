"""Finds the cells that code on the untaken side of a branch could have written."""

from collections.abc import Iterator
from dataclasses import dataclass

import links_syntax as c
from links_run import Cell


@dataclass
class Untaken:
    """A pointer keeps the target that it has at the branch. A computed index may be any."""

    program: c.Program
    # The first cell of each variable that exists, and the cells that each pointer may point at.
    variables: dict[str, Cell]
    pointers: dict[str, list[Cell]]

    def writes(self, block: c.Block) -> Iterator[Cell]:
        for it in c.walk(block):
            match it:
                case c.Assign(_, target):
                    yield from self.cells(target, 1)
                case c.CopyStruct(_, target):
                    yield from self.cells(target, len(c.FIELDS))
                case c.Memcpy(_, target, _, length):
                    most = length.value if isinstance(length, c.Constant) else c.Type.INTS.cells
                    yield from self.cells(target, most)
                case c.Call(_, result, name, arguments):
                    yield from self.cells(result, 1) if result else ()
                    yield from self.callee_writes(self.program.function(name), arguments)

    def callee_writes(
        self, callee: c.Function, arguments: tuple[c.Expression, ...]
    ) -> Iterator[Cell]:
        names = (it.name for it in callee.parameters)
        declared = [it for it in callee.body if isinstance(it, c.Declare)]
        inner = Untaken(self.program, self.variables, dict(self.pointers))
        for name, value in [
            *zip(names, arguments, strict=True),
            *((it.variable.name, it.values[0]) for it in declared),
        ]:
            if isinstance(value, c.Address):
                inner.pointers[name] = inner.starts(value.place)
        return inner.writes(callee.body)

    def cells(self, place: c.Place, count: int) -> list[Cell]:
        return [start.plus(it) for start in self.starts(place) for it in range(count)]

    def starts(self, place: c.Place) -> list[Cell]:
        match place:
            case c.Variable(name):
                return [self.variables[name]] if name in self.variables else []
            case c.Pointee(pointer):
                return self.pointers[pointer.name]
            case c.Field(struct, name):
                return [it.plus(c.FIELDS.index(name)) for it in self.starts(struct)]
            case c.Element(array, index):
                if isinstance(index, c.Constant):
                    return [it.plus(index.value * place.stride) for it in self.starts(array)]
                return self.cells(array, array.type.cells)[:: place.stride]
