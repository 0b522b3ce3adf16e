"""Runs a program under GDB and reports each probe that it reaches.

With WHYBROKE_EVENTS set, the report goes to that file as JSON lines.
"""

import itertools
import json
import os
import struct
from collections.abc import Callable
from typing import NamedTuple

import gdb

# Set with the probes, below.
TEXT_LIMIT = 0
ROOT = os.getcwdb()
EVENTS = open(os.environ["WHYBROKE_EVENTS"], "w") if "WHYBROKE_EVENTS" in os.environ else None
MAX_HITS = float(os.environ.get("WHYBROKE_MAX_HITS", "inf"))


class Variable(NamedTuple):
    name: str
    expression: str
    read: Callable[[gdb.Value], dict[str, object]]


class Probe(NamedTuple):
    label: str
    variables: tuple[Variable, ...]


modules: list[tuple[bytes, dict[int, list[Probe]]]] = []
functions: list[tuple[str, str]] = []
planted: set[int] = set()
hits = itertools.count(1)
# Where each module is mapped, by process.
bases: dict[int, dict[int, int]] = {}
# The thread and name of the last fault, by inferior.
faults: dict[int, tuple[int, str]] = {}


def module(path: bytes) -> None:
    modules.append((os.path.join(ROOT, path), {}))


def function(file: str, name: str) -> None:
    functions.append((file, name))


def probe(offset: int, line: int, what: str, *variables: Variable) -> None:
    file, name = functions[-1]
    label = f"{file}:{line} {name} {what}"
    modules[-1][1].setdefault(offset, []).append(Probe(label, variables))


def integer(expression: str, name: str = "") -> Variable:
    return Variable(name or expression, expression, lambda value: {"integer": int(value)})


def pointer(expression: str, name: str = "") -> Variable:
    return Variable(name or expression, expression, lambda value: {"pointer": int(value)})


def real(expression: str, name: str = "") -> Variable:
    def bits(value: gdb.Value) -> dict[str, object]:
        return {"float": struct.unpack("Q", struct.pack("d", float(value)))[0]}

    return Variable(name or expression, expression, bits)


def text(expression: str, name: str = "") -> Variable:
    def characters(value: gdb.Value) -> dict[str, object]:
        if value.type.strip_typedefs().code == gdb.TYPE_CODE_ARRAY:
            address, limit = int(value.address), min(value.type.sizeof, TEXT_LIMIT)
        else:
            address, limit = int(value), TEXT_LIMIT
        if address == 0:
            return {"pointer": 0}
        found = b""
        while len(found) < limit and b"\0" not in found:
            # The next page may not be mapped.
            start = address + len(found)
            size = min(limit - len(found), 4096 - start % 4096)
            found += bytes(gdb.selected_inferior().read_memory(start, size))
        return {"text": list(found.split(b"\0")[0])}

    return Variable(name or expression, expression, characters)


def read(variable: Variable) -> object:
    try:
        value = gdb.parse_and_eval(variable.expression)
        if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            value = value.referenced_value()
        return "optimized_out" if value.is_optimized_out else variable.read(value)
    except gdb.error as error:
        return "optimized_out" if "optimized out" in str(error) else "unreadable"


def shown(value: object) -> str:
    match value:
        case {"text": list(characters)}:
            return repr(bytes(characters))[1:]
        case {"pointer": int(address)}:
            return hex(address)
        case {"float": int(bits)}:
            return str(struct.unpack("d", struct.pack("Q", bits))[0])
        case {"integer": number}:
            return str(number)
    return f"<{value}>"


def emit(kind: str, **fields: object) -> None:
    if EVENTS:
        EVENTS.write(json.dumps({kind: fields}) + "\n")
        EVENTS.flush()


class Site(gdb.Breakpoint):
    def __init__(self, index: int, offset: int) -> None:
        super().__init__(f"*$place({index}, {offset})", internal=True)
        self.index, self.offset = index, offset

    def stop(self) -> bool:
        process, thread, _ = gdb.selected_thread().ptid
        if self.index not in bases.get(process, {}):
            return False
        probes = modules[self.index][1][self.offset]
        values = [[read(variable) for variable in it.variables] for it in probes]
        if EVENTS:
            caller = gdb.newest_frame().older()
            frame = int(caller.read_register("sp")) if caller else 0
            site = {"module": self.index, "at": self.offset}
            emit("hit", thread=thread, frame=frame, values=values, **site)
            return next(hits) >= MAX_HITS
        for it, seen in zip(probes, values, strict=True):
            pairs = zip(it.variables, seen, strict=True)
            print(it.label, *(f"{variable.name}={shown(value)}" for variable, value in pairs))
        return False


class Place(gdb.Function):
    """The address of a site in the current process.

    GDB sets every breakpoint in every process. In one without the module, such as a shell, the
    site goes to the entry point, where it does no harm.
    """

    def invoke(self, *arguments: gdb.Value) -> int:
        index, offset = map(int, arguments)
        process = gdb.selected_inferior().pid
        if index not in bases.get(process, {}):
            find_modules(process)
        if index in bases[process]:
            return bases[process][index] + offset
        with open(f"/proc/{process}/auxv", "rb") as auxv:
            at_entry = 9
            return int(dict(struct.iter_unpack("QQ", auxv.read()))[at_entry])


def find_modules(process: int) -> None:
    starts: dict[bytes, int] = {}
    with open(f"/proc/{process}/maps", "rb") as maps:
        for fields in (line.rstrip(b"\n").split(maxsplit=5) for line in maps):
            starts.setdefault(fields[-1], int(fields[0].split(b"-")[0], 16))
    found = {index: starts[path] for index, (path, _) in enumerate(modules) if path in starts}
    if found != bases.get(process):
        emit("mapped", process=process, bases=list(found.items()))
    bases[process] = found


def plant() -> None:
    process = gdb.selected_inferior().pid
    if process:
        find_modules(process)
        for index in bases[process].keys() - planted:
            planted.add(index)
            for offset in modules[index][1]:
                Site(index, offset)


def on_objfile(event: gdb.NewObjFileEvent) -> None:
    if event.new_objfile.filename == gdb.selected_inferior().progspace.filename:
        emit("executed", process=gdb.selected_inferior().pid)
    plant()


def on_thread(event: gdb.NewThreadEvent) -> None:
    process, thread, _ = event.inferior_thread.ptid
    with open(f"/proc/{process}/stat", "rb") as stat:
        parent = int(stat.read().rsplit(b")", 1)[1].split()[1])
    emit("spawned", thread=thread or process, process=process, parent=parent)


def on_stop(event: gdb.StopEvent) -> None:
    if isinstance(event, gdb.BreakpointEvent):
        gdb.execute("quit")
    if isinstance(event, gdb.SignalEvent):
        faults[gdb.selected_inferior().num] = (gdb.selected_thread().ptid[1], event.stop_signal)


def on_exit(event: gdb.ExitedEvent) -> None:
    if not hasattr(event, "exit_code") and event.inferior.num in faults:
        thread, signal = faults[event.inferior.num]
        emit("crashed", thread=thread, signal=signal)


def run() -> None:
    for command in (
        "set confirm off",
        "set pagination off",
        "set debuginfod enabled off",
        "set auto-load python-scripts off",
        "set print symbol-loading off",
        "set detach-on-fork off",
        "set schedule-multiple on",
        "set breakpoint always-inserted on",
        # The end of one process can cut another's displaced step short, which loses a hit.
        "set displaced-stepping off",
        "set backtrace past-main on",
        "set print inferior-events off",
        "set print thread-events off",
        "unset environment LINES",
        "unset environment COLUMNS",
        "unset environment WHYBROKE_EVENTS",
        "unset environment WHYBROKE_MAX_HITS",
        "handle all nostop noprint pass",
        "handle SIGINT nostop noprint pass",
        "handle SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT stop",
    ):
        gdb.execute(command, to_string=True)
    Place("place")
    gdb.events.new_thread.connect(on_thread)
    gdb.events.stop.connect(on_stop)
    gdb.events.exited.connect(on_exit)
    gdb.execute("starti", to_string=True)
    first = gdb.selected_inferior()
    gdb.events.new_objfile.connect(on_objfile)
    plant()
    # GDB stops all processes whenever one ends.
    while first.pid:
        if not gdb.selected_inferior().pid:
            first.threads()[0].switch()
        gdb.execute("continue")
    signal = gdb.convenience_variable("_exitsignal")
    status = gdb.convenience_variable("_exitcode") if signal is None else 128 + signal
    emit("exited", status=int(status or 0))
