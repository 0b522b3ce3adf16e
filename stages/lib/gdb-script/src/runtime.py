"""Runs a program under GDB and reports each probe that it reaches.

With WHYBROKE_EVENTS set, the report goes to that file as JSON lines.
"""

import json
import os
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

import gdb

# Set with the probes, below.
TEXT_LIMIT = 0
ROOT = os.getcwdb()
EVENTS = open(os.environ["WHYBROKE_EVENTS"], "w") if "WHYBROKE_EVENTS" in os.environ else None
MAX_HITS = float(os.environ.get("WHYBROKE_MAX_HITS", "inf"))


Seen = dict[str, object] | str


class Reader(NamedTuple):
    read: Callable[[gdb.Value], Seen]
    show: Callable[[int], object]


class Probe(NamedTuple):
    label: str
    reader: Reader
    # Empty when the value is optimised out.
    expression: str
    guard: str = ""
    opens: bool = False


class Function(NamedTuple):
    module: int
    entry: int
    probes: dict[int, list[Probe]]
    # GDB gives a new breakpoint to the current inferior, and to those that come later. So each
    # planting holds the numbers of that inferior and of the newest one.
    plantings: list[tuple[int, int]]

    def planting_for(self, inferior: int) -> tuple[int, int] | None:
        return next((it for it in self.plantings if inferior == it[0] or inferior > it[1]), None)


modules: list[list[bytes]] = []
functions: list[Function] = []
planted: set[int] = set()
# GDB lets a script add breakpoints only during a stop. Each waits with the thread that has stopped.
unplanted: list[tuple[Function, gdb.InferiorThread]] = []
# Where each module is mapped, by process.
bases: dict[int, dict[int, int]] = {}
# The thread and number of the last signal, by inferior.
signals: dict[int, tuple[int, int]] = {}


def module(*paths: bytes) -> None:
    modules.append([os.path.join(ROOT, it) for it in paths])


def function(entry: int) -> None:
    functions.append(Function(len(modules) - 1, entry, {}, []))


def event(offset: int, label: str, frame: str) -> None:
    functions[-1].probes.setdefault(offset, []).append(Probe(label, POINTER, frame, opens=True))


def value(offset: int, name: str, reader: Reader, word: str | None = None, **more: str) -> None:
    """Without `word`, GDB finds the value from its name."""
    expression = name if word is None else word
    probe = Probe(name, reader, expression, more.get("guard", ""))
    functions[-1].probes.setdefault(offset, []).append(probe)


def word_of(value: gdb.Value) -> Seen:
    if value.type.strip_typedefs().code == gdb.TYPE_CODE_FLT:
        packed = struct.pack("f" if value.type.sizeof == 4 else "d", float(value))
        return {"word": int.from_bytes(packed, "little")}
    return {"word": int(value) % 2**64}


POINTER = Reader(word_of, hex)


def unsigned(bits: int) -> Reader:
    return Reader(word_of, lambda word: word % 2**bits)


def signed(bits: int) -> Reader:
    return Reader(word_of, lambda word: (word + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1))


def real(size: int) -> Reader:
    form = "f" if size == 4 else "d"
    return Reader(word_of, lambda word: struct.unpack_from(form, word.to_bytes(8, "little"))[0])


def characters(value: gdb.Value, limit: int, terminated: bool) -> Seen:
    is_array = value.type.strip_typedefs().code == gdb.TYPE_CODE_ARRAY
    address = int(value.address if is_array else value)
    if address == 0:
        return {"word": 0}
    found = b""
    while len(found) < limit and not (terminated and b"\0" in found):
        # The next page may not be mapped.
        start = address + len(found)
        size = min(limit - len(found), 4096 - start % 4096)
        found += bytes(gdb.selected_inferior().read_memory(start, size))
    return {"text": [address, list(found.split(b"\0")[0] if terminated else found)]}


def text(limit: int) -> Reader:
    return Reader(lambda value: characters(value, limit, True), hex)


def counted(length: str) -> Reader:
    def read(value: gdb.Value) -> Seen:
        return characters(value, min(int(gdb.parse_and_eval(length)), TEXT_LIMIT), False)

    return Reader(read, hex)


def read(probe: Probe) -> Seen:
    if not probe.expression:
        return "optimized_out"
    try:
        if probe.guard and not int(gdb.parse_and_eval(probe.guard)):
            return "absent"
        value = gdb.parse_and_eval(probe.expression)
        if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            value = value.referenced_value()
        return probe.reader.read(value)
    except gdb.error:
        return "unreadable"


def shown(probe: Probe, seen: Seen) -> str:
    match seen:
        case _ if probe.opens:
            return f"\n{probe.label}"
        case {"text": [_, list(characters)]}:
            return f" {probe.label}={repr(bytes(characters))[1:]}"
        case {"word": int(word)}:
            return f" {probe.label}={probe.reader.show(word)}"
    return f" {probe.label}=<{seen}>"


def emit(kind: str, **fields: object) -> None:
    if EVENTS:
        EVENTS.write(json.dumps({kind: fields}) + "\n")
        EVENTS.flush()


class Site(gdb.Breakpoint):
    """A function's first site plants the others, since each breakpoint slows every stop."""

    events = 0
    is_over = False

    def __init__(self, function: Function, offset: int, planting: object = None) -> None:
        super().__init__(f"*$place({function.module}, {offset})", internal=True)
        self.function, self.offset, self.planting = function, offset, planting

    def stop(self) -> bool:
        process, thread, _ = gdb.selected_thread().ptid
        index, _, by_offset, _ = self.function
        planting = self.function.planting_for(gdb.selected_inferior().num)
        if index not in bases.get(process, {}) or self.planting not in (None, planting):
            return False
        if is_back_from_signal():
            return False
        if not planting:
            unplanted.append((self.function, gdb.selected_thread()))
        base = gdb.Value(bases[process][index]).cast(gdb.lookup_type("unsigned long"))
        gdb.set_convenience_variable("base", base)
        probes = by_offset.get(self.offset, [])
        if not EVENTS:
            print(*(shown(probe, read(probe)) for probe in probes), sep="", end="", flush=True)
            return bool(unplanted)
        values = [read(it) for it in probes]
        emit("hit", thread=thread, module=index, at=self.offset, values=values)
        Site.events += sum(probe.opens for probe in probes)
        Site.is_over |= Site.events > MAX_HITS
        return bool(unplanted) or Site.is_over


def is_back_from_signal() -> bool:
    """Whether this hit has been reported before.

    When a signal comes as GDB steps past a breakpoint, it lets the thread take the signal and hit
    the breakpoint again. It waits for that with a breakpoint of its own, which has the number 0.
    """
    waits = re.findall(
        r"high-priority step resume .*? (0x\w+) .*\n\s+stop only in thread (\S+)",
        gdb.execute("maint info breakpoints 0", to_string=True) or "",
    )
    thread = gdb.selected_thread()
    names = (str(thread.num), f"{thread.inferior.num}.{thread.num}")
    return any(int(at, 16) == gdb.selected_frame().pc() and name in names for at, name in waits)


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
    found = {
        index: starts[it] for index, paths in enumerate(modules) for it in paths if it in starts
    }
    if found != bases.get(process):
        emit("mapped", process=process, bases=list(found.items()))
    bases[process] = found


def plant() -> None:
    process = gdb.selected_inferior().pid
    if process:
        find_modules(process)
        for index in bases[process].keys() - planted:
            planted.add(index)
            for function in functions:
                if function.module == index:
                    Site(function, function.entry)


def plant_function(function: Function, thread: gdb.InferiorThread) -> None:
    thread.switch()
    planting = (gdb.selected_inferior().num, max(it.num for it in gdb.inferiors()))
    function.plantings.append(planting)
    for offset in function.probes.keys() - {function.entry}:
        Site(function, offset, planting)


def on_objfile(event: gdb.NewObjFileEvent) -> None:
    if event.new_objfile.filename == gdb.selected_inferior().progspace.filename:
        emit("executed", process=gdb.selected_inferior().pid)
    plant()


def on_thread(event: gdb.NewThreadEvent) -> None:
    process, thread, _ = event.inferior_thread.ptid
    with open(f"/proc/{process}/stat", "rb") as stat:
        parent = int(stat.read().rsplit(b")", 1)[1].split()[1])
    emit("spawned", thread=thread or process, process=process, parent=parent)


class Signalled(gdb.Function):
    """The condition of a catchpoint. GDB can hang when a process dies just after a real stop."""

    def invoke(self, *arguments: gdb.Value) -> bool:
        signal = int(gdb.parse_and_eval("$_siginfo.si_signo"))
        signals[gdb.selected_inferior().num] = (gdb.selected_thread().ptid[1], signal)
        return False


def on_exit(event: gdb.ExitedEvent) -> None:
    if not hasattr(event, "exit_code") and event.inferior.num in signals:
        thread, signal = signals[event.inferior.num]
        emit("crashed", thread=thread, signal=signal)


def run() -> None:
    Place("place")
    Signalled("signalled")
    for command in (
        "set confirm off",
        "set pagination off",
        "set debuginfod enabled off",
        "set auto-load python-scripts off",
        "set print symbol-loading off",
        "set detach-on-fork off",
        "set schedule-multiple on",
        # To stop all processes, GDB would wait for ever for one that is within `vfork`.
        "set non-stop on",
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
        "catch signal SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT",
        "condition 1 $signalled()",
    ):
        gdb.execute(command, to_string=True)
    gdb.events.new_thread.connect(on_thread)
    gdb.events.exited.connect(on_exit)
    gdb.execute("starti", to_string=True)
    first = gdb.selected_inferior()
    gdb.events.new_objfile.connect(on_objfile)
    plant()
    # `continue` also returns whenever a process ends.
    while first.pid:
        while unplanted:
            plant_function(*unplanted.pop())
        if not gdb.selected_inferior().pid:
            first.threads()[0].switch()
        gdb.execute("continue -a")
        if Site.is_over:
            return
    signal = gdb.convenience_variable("_exitsignal")
    status = gdb.convenience_variable("_exitcode") if signal is None else 128 + signal
    emit("exited", status=int(status or 0))
