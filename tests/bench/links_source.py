"""Writes a syntax tree as C, with one statement or condition on each line."""

from collections.abc import Iterator
from typing import NamedTuple

import links_syntax as c

FILE = "prog.c"
PRELUDE = ("#include <stdio.h>", "#include <string.h>", "", "struct triple { int x, y, z; };", "")


class Line(NamedTuple):
    text: str
    site: int | None = None


def source(program: c.Program) -> str:
    return "".join(f"{it.text}\n" for it in lines(program))


def lines(program: c.Program) -> Iterator[Line]:
    """A function's header and its opening brace share a site."""
    yield from map(Line, PRELUDE)
    yield from block(program.globals, "")
    for function in program.functions:
        parameters = ", ".join(it.type.value.format(it.name) for it in function.parameters)
        result = "int" if function.has_result else "void"
        yield Line("")
        yield Line(f"{result} {function.name}({parameters or 'void'})", function.site)
        yield Line("{", function.site)
        yield from block(function.body, "    ")
        yield Line("}")


def block(statements: c.Block, indent: str) -> Iterator[Line]:
    for it in statements:
        yield Line(indent + statement(it), it.site)
        if isinstance(it, c.If | c.While):
            yield from block(it.body, indent + "    ")
            if isinstance(it, c.If) and it.otherwise:
                yield Line(indent + "} else {")
                yield from block(it.otherwise, indent + "    ")
            yield Line(indent + "}")


def statement(it: c.Statement) -> str:
    match it:
        case c.Declare(_, variable, values):
            parts = [expression(value) for value in values]
            if variable.type is c.Type.STRUCTS:
                parts = [braces(parts[: len(c.FIELDS)]), braces(parts[len(c.FIELDS) :])]
            initial = braces(parts) if len(parts) > 1 else parts[0]
            return f"{variable.type.value.format(variable.name)} = {initial};"
        case c.Assign(_, target, value) | c.CopyStruct(_, target, value):
            return f"{expression(target)} = {expression(value)};"
        case c.Memcpy(_, target, origin, cells):
            ends = ", ".join(expression(c.Address(place)) for place in (target, origin))
            return f"memcpy({ends}, {operand(cells)} * sizeof(int));"
        case c.Call(_, result, function, arguments):
            call = f"{function}({', '.join(map(expression, arguments))});"
            return f"{result.name} = {call}" if result else call
        case c.Print(_, value):
            return f'printf("{it.label}%d\\n", {expression(value)});'
        case c.Return(_, returned):
            return f"return {expression(returned)};" if returned else "return;"
        case c.If(_, condition):
            return f"if ({expression(condition)}) {{"
        case c.While(_, condition):
            return f"while ({expression(condition)}) {{"


def expression(it: c.Expression) -> str:
    match it:
        case c.Constant(value):
            return str(value)
        case c.Variable(name):
            return name
        case c.Element(array, index):
            return f"{array.name}[{expression(index)}]"
        case c.Field(c.Pointee(pointer), name):
            return f"{pointer.name}->{name}"
        case c.Field(struct, name):
            return f"{expression(struct)}.{name}"
        case c.Pointee(pointer):
            return f"*{pointer.name}"
        case c.Address(c.Pointee(pointer)):
            return pointer.name
        case c.Address(place):
            return f"&{expression(place)}"
        case c.Binary(left, operator, right):
            return f"{operand(left)} {operator} {operand(right)}"
    raise TypeError(it)


def operand(it: c.Expression) -> str:
    return f"({expression(it)})" if isinstance(it, c.Binary) else expression(it)


def braces(parts: list[str]) -> str:
    return "{" + ", ".join(parts) + "}"
