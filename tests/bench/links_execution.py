"""Evaluates the expressions of one execution of a line, and records what each depends on."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import links_syntax as c
from links_run import OUTPUT, Cell, Dependence, Kind, Operation, Read, Run, Undefined

OPERATORS: dict[str, Callable[[int, int], int]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul},
    **{"^": operator.xor, "|": operator.or_, "&": operator.and_},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"==": operator.eq, "!=": operator.ne},
}


class Value(NamedTuple):
    content: int | Cell
    origin: Operation

    @property
    def number(self) -> int:
        assert isinstance(self.content, int)
        return self.content


class Location(NamedTuple):
    cell: Cell
    # The pointers and indexes that chose the cell.
    choosers: tuple[Operation, ...] = ()

    def plus(self, cells: int) -> "Location":
        return Location(self.cell.plus(cells), self.choosers)


@dataclass
class Memory:
    values: dict[Cell, Value] = field(default_factory=dict)
    # The branches that skipped a write of a cell, since its last write.
    skipped: dict[Cell, set[Operation]] = field(default_factory=dict)


@dataclass
class Execution:
    run: Run
    memory: Memory
    variables: dict[str, Cell]
    index: tuple[int, ...]
    # The branch or the call that decided that the line runs.
    control: Operation | None
    count: int = 0

    def operation(self, *inputs: Operation, choosers: tuple[Operation, ...] = ()) -> Operation:
        self.count += 1
        new = (*self.index, self.count)
        self.run.operations.add(new)
        self.run.dependences += [Dependence(it, new, Kind.DATA) for it in inputs]
        self.run.dependences += [Dependence(it, new, Kind.ADDRESS) for it in choosers]
        if self.control:
            self.run.dependences.append(Dependence(self.control, new, Kind.CONTROL))
        return new

    def value(self, expression: c.Expression) -> Value:
        match expression:
            case c.Constant(number):
                return Value(number, self.operation())
            case c.Address(place):
                # Nothing is read or written yet, so an index here is only data of the pointer.
                cell, choosers = self.locate(place)
                return Value(cell, self.operation(*choosers))
            case c.Binary(left, name, right):
                first, second = self.value(left), self.value(right)
                number = int(OPERATORS[name](first.number, second.number))
                if abs(number) >= 2**31:
                    raise Undefined("overflow")
                return Value(number, self.operation(first.origin, second.origin))
            case _:
                return self.load(self.locate(expression))

    def locate(self, place: c.Place) -> Location:
        match place:
            case c.Variable(name):
                return Location(self.variables[name])
            case c.Field(struct, name):
                return self.locate(struct).plus(c.FIELDS.index(name))
            case c.Pointee(pointer):
                cell, origin = self.value(pointer)
                assert isinstance(cell, Cell)
                return Location(cell, (origin,))
            case c.Element(array, index):
                chosen = self.value(index)
                offset = chosen.number * place.stride
                if not 0 <= offset < array.type.cells:
                    raise Undefined("an index out of bounds")
                return Location(self.variables[array.name].plus(offset), (chosen.origin,))

    def load(self, location: Location) -> Value:
        content, writer = self.memory.values[location.cell]
        reader = self.operation(writer, choosers=location.choosers)
        self.note_read(Read(reader, location.cell, writer))
        return Value(content, reader)

    def store(self, location: Location, value: Value) -> None:
        writer = self.operation(value.origin, choosers=location.choosers)
        self.run.writes.add((writer, location.cell))
        self.memory.values[location.cell] = Value(value.content, writer)
        self.memory.skipped.pop(location.cell, None)

    def copy(self, target: Location, source: Location, cells: int) -> None:
        """Each cell has its own load and store, so that no dependence leaks to its neighbours."""
        for offset in range(cells):
            self.store(target.plus(offset), self.load(source.plus(offset)))

    def memcpy(self, statement: c.Memcpy) -> None:
        target, source = self.locate(statement.target), self.locate(statement.source)
        length = self.value(statement.cells)
        if not 0 <= length.number <= c.Type.STRUCTS.cells:
            raise Undefined("memcpy out of bounds")
        cells = [end.cell.plus(it) for end in (target, source) for it in range(length.number)]
        if len(self.memory.values.keys() & cells) < len(cells):
            raise Undefined("memcpy out of bounds, or between overlapping ranges")
        # The length has a part in choosing the cells.
        self.copy(Location(target.cell, (*target.choosers, length.origin)), source, length.number)

    def printf(self, statement: c.Print) -> None:
        """Where its bytes land depends on every earlier printf that was left out."""
        value = self.value(statement.value)
        printer = self.operation(value.origin)
        self.note_read(Read(printer, OUTPUT, ()))
        self.run.writes.add((printer, OUTPUT))
        text = f"{statement.label}{value.number}\n"
        self.run.output += text
        self.run.printers += [statement.site] * len(text)

    def note_read(self, read: Read) -> None:
        self.run.reads.append(read)
        for branch in self.memory.skipped.get(read.cell, ()):
            self.run.dependences.append(Dependence(branch, read.reader, Kind.OMITTED))
