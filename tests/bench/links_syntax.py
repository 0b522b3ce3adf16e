"""The syntax tree of the generated C programs.

Every line that does something has a `site`: a number that grows down the file, and that is the
same in both versions of a program.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

FIELDS = ("x", "y", "z")


class Type(Enum):
    """The value is the declarator."""

    INT = "int {}"
    INTS = "int {}[4]"
    STRUCT = "struct triple {}"
    STRUCTS = "struct triple {}[2]"
    INT_POINTER = "int *{}"
    STRUCT_POINTER = "struct triple *{}"

    @property
    def cells(self) -> int:
        """How many ints or pointers a variable of this type holds."""
        return {"INTS": 4, "STRUCT": 3, "STRUCTS": 6}.get(self.name, 1)


@dataclass(frozen=True)
class Constant:
    value: int


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type


@dataclass(frozen=True)
class Element:
    array: Variable
    index: "Expression"

    @property
    def stride(self) -> int:
        return len(FIELDS) if self.array.type is Type.STRUCTS else 1


@dataclass(frozen=True)
class Field:
    struct: "Place"
    name: str


@dataclass(frozen=True)
class Pointee:
    pointer: Variable


@dataclass(frozen=True)
class Address:
    place: "Place"


@dataclass(frozen=True)
class Binary:
    left: "Expression"
    operator: str
    right: "Expression"


Place = Variable | Element | Field | Pointee
Expression = Constant | Address | Binary | Place


@dataclass(frozen=True)
class Declare:
    site: int
    variable: Variable
    values: tuple[Expression, ...]  # One for each cell.


@dataclass(frozen=True)
class Assign:
    site: int
    target: Place
    value: Expression


@dataclass(frozen=True)
class CopyStruct:
    site: int
    target: Place
    source: Place


@dataclass(frozen=True)
class Memcpy:
    site: int
    target: Place
    source: Place
    cells: Expression


@dataclass(frozen=True)
class Call:
    site: int
    target: Variable | None
    function: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Print:
    site: int
    value: Expression

    @property
    def label(self) -> str:
        return f"r{self.site} "


@dataclass(frozen=True)
class Return:
    site: int
    value: Expression | None


@dataclass(frozen=True)
class If:
    site: int
    condition: Expression
    body: "Block"
    otherwise: "Block" = ()


@dataclass(frozen=True)
class While:
    site: int
    condition: Expression
    body: "Block"


Statement = Declare | Assign | CopyStruct | Memcpy | Call | Print | Return | If | While
Block = tuple[Statement, ...]


@dataclass(frozen=True)
class Function:
    site: int
    name: str
    parameters: tuple[Variable, ...]
    has_result: bool
    body: Block


@dataclass(frozen=True)
class Program:
    """No two variables share a name. A function calls only earlier ones, and `main` is last."""

    globals: tuple[Declare, ...]
    functions: tuple[Function, ...]

    def function(self, name: str) -> Function:
        return next(it for it in self.functions if it.name == name)


def walk(block: Block) -> Iterator[Statement]:
    """Yields the statements of a block, and those nested in them."""
    for statement in block:
        yield statement
        if isinstance(statement, If | While):
            yield from walk(statement.body)
        if isinstance(statement, If):
            yield from walk(statement.otherwise)
