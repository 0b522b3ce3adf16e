"""Runs a syntax tree, and records the true dependences of that run. Knows nothing of whybroke."""

from dataclasses import dataclass

import links_syntax as c
from links_execution import Execution, Location, Memory, Value
from links_run import Cell, Operation, Run, Undefined
from links_untaken import Untaken

MOST_LINES = 400


def evaluate(program: c.Program) -> Run:
    """Raises Undefined unless the program is well defined and ends soon."""
    evaluator = Evaluator(program)
    evaluator.block(program.globals, evaluator.outermost, ())
    evaluator.call(program.function("main"), [], None)
    return evaluator.run


@dataclass
class Frame:
    name: Operation
    variables: dict[str, Cell]
    # The branch or the call that decided that the next line runs.
    control: Operation | None
    returned: bool = False
    result: Value | None = None


class Evaluator:
    def __init__(self, program: c.Program) -> None:
        self.program = program
        self.run = Run()
        self.memory = Memory()
        self.outermost = Frame((), {}, None)
        self.lines = 0

    def call(
        self, function: c.Function, arguments: list[Value], caller: Operation | None
    ) -> Value | None:
        frame = Frame(caller or (), dict(self.outermost.variables), caller)
        header = self.execution(frame, frame.name, function.site)
        frame.control = header.operation()
        for parameter, value in zip(function.parameters, arguments, strict=True):
            header.store(self.allocate(frame, parameter), value)
        self.block(function.body, frame, frame.name)
        return frame.result

    def block(self, block: c.Block, frame: Frame, context: tuple[int, ...]) -> None:
        for at, statement in enumerate(block):
            if isinstance(statement, c.If | c.While):
                self.branch(statement, frame, context)
            else:
                self.simple(statement, frame, self.execution(frame, context, statement.site))
            if frame.returned:
                self.skip(block[at + 1 :], frame)
                return

    def branch(self, statement: c.If | c.While, frame: Frame, context: tuple[int, ...]) -> None:
        outer = frame.control
        if isinstance(statement, c.If):
            holds = self.decide(statement, frame, context)
            self.skip(statement.otherwise if holds else statement.body, frame)
            self.block(statement.body if holds else statement.otherwise, frame, context)
        else:
            turn = 0
            while not frame.returned:
                turn += 1
                if not self.decide(statement, frame, (*context, statement.site, turn)):
                    break
                self.block(statement.body, frame, (*context, statement.site, turn))
            self.skip(statement.body, frame)
        # What follows a statement that can return runs only because its branches did not.
        if not any(isinstance(it, c.Return) for it in c.walk((statement,))):
            frame.control = outer

    def decide(self, statement: c.If | c.While, frame: Frame, context: tuple[int, ...]) -> bool:
        condition = self.execution(frame, context, statement.site).value(statement.condition)
        frame.control = condition.origin
        return bool(condition.number)

    def simple(self, statement: c.Statement, frame: Frame, line: Execution) -> None:
        match statement:
            case c.Declare(_, variable, values):
                start = self.allocate(frame, variable)
                for offset, value in enumerate(values):
                    line.store(start.plus(offset), line.value(value))
            case c.Assign(_, target, value):
                line.store(line.locate(target), line.value(value))
            case c.CopyStruct(_, target, source):
                line.copy(line.locate(target), line.locate(source), len(c.FIELDS))
            case c.Memcpy():
                line.memcpy(statement)
            case c.Print():
                line.printf(statement)
            case c.Call(_, receiver, name, arguments):
                passed = [line.value(it) for it in arguments]
                result = self.call(self.program.function(name), passed, line.operation())
                if receiver and result:
                    line.store(line.locate(receiver), result)
            case c.Return(_, returned):
                frame.result = line.value(returned) if returned else None
                frame.returned = True
                line.operation()

    def skip(self, block: c.Block, frame: Frame) -> None:
        """Notes that the latest branch kept the block from running."""
        if not block or not frame.control:
            return
        contents = {name: self.memory.values[it].content for name, it in frame.variables.items()}
        pointers = {name: [it] for name, it in contents.items() if isinstance(it, Cell)}
        for cell in Untaken(self.program, frame.variables, pointers).writes(block):
            self.memory.skipped.setdefault(cell, set()).add(frame.control)

    def execution(self, frame: Frame, context: tuple[int, ...], site: int) -> Execution:
        self.lines += 1
        if self.lines > MOST_LINES:
            raise Undefined("too long a run")
        return Execution(self.run, self.memory, frame.variables, (*context, site), frame.control)

    def allocate(self, frame: Frame, variable: c.Variable) -> Location:
        frame.variables[variable.name] = Cell(frame.name, variable.name, 0)
        return Location(frame.variables[variable.name])
