"""Runs within GDB: one run of a test, in which each claim is tested by a task of its own."""

import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import gdb
from repeat import ABSOLUTE, Json, Place, Session, Task, register, run_gdb

# How many hardware watchpoints x86-64 has.
WATCH_LIMIT = 4
WIDEST_ACCESS = 64
# The most seconds that a run which hangs gets in all, and after the last moment of its claims.
PATIENCE, GRACE = 240, 0.5
HERE = (ABSOLUTE, 0)
SYS_WRITE, SYS_WRITEV, SYS_EXECVE, ENOSYS = 1, 20, 59, 38
# The last are `clone`, `fork`, `vfork` and `clone3`.
CAUGHT = f"{SYS_WRITE} {SYS_WRITEV} {SYS_EXECVE} 56 57 58 435"


class Ended(Exception):
    """Thrown into each task that is left when the process ends."""


class Untrue(Exception):
    """With what the run does instead."""


class Untestable(Exception):
    """With why GDB cannot tell."""


class Later(Exception):
    """The claim needs another run, which gets what it has learned."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Untrue(otherwise)


class Instruction(NamedTuple):
    address: int
    next: int
    mnemonic: str
    operands: str
    line: int

    @property
    def target(self) -> int | None:
        direct = re.match(r"0x[0-9a-f]+(?: |$)", self.operands)
        return int(direct[0], 16) if direct and self.mnemonic.startswith(("j", "call")) else None

    @property
    def is_store(self) -> bool:
        last = re.sub(r"\(.*?\)", "()", self.operands.split("#")[0]).strip().split(",")[-1]
        only_reads = ("cmp", "test", "push", "ucomi", "comi", "call", "jmp", "div", "idiv", "mul")
        is_read = self.mnemonic.startswith((*only_reads, "fld", "fild", "bt"))
        return self.mnemonic.startswith("cmpxchg") or not is_read and not re.match(r"%\w+$", last)


def instruction_at(address: int) -> Instruction:
    found = gdb.selected_inferior().architecture().disassemble(address)[0]
    text = re.sub(r"^((notrack|bnd|lock|rep\w*|addr32|data16) )+", "", str(found["asm"]))
    mnemonic, _, operands = text.partition(" ")
    end = address + int(str(found["length"]))
    return Instruction(address, end, mnemonic, operands.strip(), gdb.find_pc_line(address).line)


FUNCTIONS: dict[int, list[Instruction]] = {}


def function_at(address: int) -> list[Instruction]:
    """Empty without debug information."""
    block = gdb.block_for_pc(address)
    # The block of a lambda belongs to that of the function around it, though its code lies apart.
    while block and (outer := block.superblock) and outer.start <= address < outer.end:
        if outer.is_static:
            break
        block = outer
    if not block or not block.function:
        return []
    if block.start not in FUNCTIONS:
        code = FUNCTIONS[block.start] = [instruction_at(block.start)]
        while code[-1].next < block.end:
            code.append(instruction_at(code[-1].next))
    return FUNCTIONS[block.start]


def frames() -> list[gdb.Frame]:
    found: list[gdb.Frame] = []
    frame: gdb.Frame | None = gdb.newest_frame()
    while frame and len(found) < 200:
        found.append(frame)
        try:
            frame = frame.older()
        except gdb.error:
            break
    return found


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def buffer(address: int, size: int) -> bytes:
    """As much of it as is mapped. The size may be wild."""
    pages: list[bytes] = []
    end = address + min(size, 1 << 24)
    with suppress(gdb.MemoryError):
        while address < end:
            pages.append(read(address, min(end - address, 4096 - address % 4096)))
            address += len(pages[-1])
    return b"".join(pages)


def word(address: int) -> int:
    return int.from_bytes(read(address, 8), "little")


def string(address: int, limit: int) -> bytes:
    text = b""
    while len(text) < limit and b"\0" not in text:
        start = address + len(text)
        text += read(start, min(limit - len(text), 4096 - start % 4096))
    return text.split(b"\0")[0]


class Listener(gdb.Breakpoint):
    """Calls a function at each hit, and never stops."""

    hear: Callable[[], None]

    def stop(self) -> bool:
        self.hear()
        return False


class Condition(gdb.Function):
    """The same for a catchpoint."""

    def __init__(self, name: str, catch: str, hear: Callable[[], None]) -> None:
        super().__init__(name)
        self.hear = hear
        run_gdb(f"catch {catch}")
        run_gdb(f"condition $bpnum ${name}()")

    def invoke(self, *arguments: gdb.Value) -> bool:
        self.hear()
        return False


class Checking(Session):
    def __init__(self, run: Json, stream: str) -> None:
        super().__init__(run, stream)
        # How many times the thread has come to a place, which orders what the tasks see.
        self.clock = 0
        # What can only be done during a real stop.
        self.errands: list[Callable[[], object]] = []
        self.watches: list[int] = []
        self.hangs, self.moments_left = bool(run.get("hangs")), 0
        self.has_timed_out = False
        self.has_valgrind = "valgrind" in run["test"]
        self.written, self.has_children = b"", False
        # The same, less what goes to a standard error of its own.
        self.output = b""
        self.commands: list[bytes] = []
        # The lines of the calls that were open at the first fault.
        self.fault: list[int] | None = None

    def arrive(self, place: Place) -> bool:
        self.clock += 1
        return super().arrive(place) or bool(self.errands)

    def go_on(self) -> bool:
        while gdb.selected_inferior().pid:
            if self.errands:
                self.errands.pop(0)()
            elif paused := next((it for it, wanted in self.tasks.items() if HERE in wanted), None):
                self.resume(paused, HERE)
            else:
                break
        return super().go_on()

    def follow(self, is_fork: bool) -> None:
        super().follow(is_fork)
        if self.hangs and self.thread:
            self.end_in(PATIENCE if self.moments_left else GRACE)

    def withstand(self) -> None:
        self.has_timed_out = True
        if self.moments_left:
            super().withstand()
            self.end_in(PATIENCE)

    def is_cut_short(self, error: Exception) -> bool:
        """Whether a time limit, the test's or ours, has ended a run that had more to do."""
        is_late = self.has_timed_out or self.hangs and self.moments_left > 0
        # GDB hears of a kill only after its next read has failed.
        return is_late and (not gdb.selected_inferior().pid or isinstance(error, gdb.MemoryError))

    def pause(self) -> Task:
        """Goes on at the same instruction, once all else that happens there has been heard."""
        yield [HERE]

    def place(self, address: int) -> Place:
        below = [(base, module) for module, base in self.bases.items() if base <= address]
        base, module = max(below, default=(0, ABSOLUTE))
        return module, address - base

    def at(self, *places: Place) -> Task:
        """Ends at the first of the places that this call comes to, which may be the present one."""
        frame, here = register("rbp"), self.place(register("pc"))
        if here not in places:
            here = yield places
            while register("rbp") < frame:
                here = yield places
        return here

    def step_over(self) -> Task:
        yield from self.at(self.place(instruction_at(register("pc")).next))

    def outlive(self) -> Task:
        try:
            yield []
        except Ended:
            return

    def time_of(self, moment: Json, note: Callable[[], Task] | None = None) -> list[int]:
        """A list that gets the clock once the moment has come. `note` then goes on from there."""
        times: list[int] = []

        def wait() -> Task:
            try:
                yield from self.reach(moment)
                times.append(self.clock)
                yield from note() if note else []
            except Ended:
                return

        self.start(wait())
        return times

    def listen(
        self, make: Callable[[], Listener | None], hear: Callable[[], None]
    ) -> Callable[[], None]:
        """Returns the function that ends the listening."""
        made: list[Listener] = []

        def begin() -> None:
            if listener := make():
                listener.hear = hear
                made.append(listener)

        def end() -> None:
            for listener in made:
                listener.delete()

        self.errands.append(begin)
        return lambda: self.errands.append(end)

    def on_call(self, function: str, hear: Callable[[], None]) -> Callable[[], None]:
        def make() -> Listener | None:
            # GDB's Python has no breakpoint on a function that the loader chooses, as for `memcpy`.
            with suppress(RuntimeError):
                return Listener(function, internal=True)
            return None

        return self.listen(make, hear)

    def watch(self, address: int, size: int, hear: Callable[[], None]) -> Callable[[], None]:
        """`hear` runs after each instruction that has read or written the bytes."""
        # Of two cells that one instruction touches, GDB tells only one.
        is_near = any(0 < abs(it - address) < WIDEST_ACCESS for it in self.watches)
        if is_near or len(self.watches) == WATCH_LIMIT:
            raise Later
        self.watches.append(address)
        size = size if size in (1, 2, 4, 8) and address % size == 0 else 1
        cell = f"*({['char', 'short', 'int', 'long'][size.bit_length() - 1]} *){address}"
        end = self.listen(
            lambda: Listener(cell, gdb.BP_WATCHPOINT, gdb.WP_ACCESS, internal=True), hear
        )

        def release() -> None:
            self.watches.remove(address)
            end()

        return release

    def hear_system_call(self) -> None:
        if self.route or register("rax") != 2**64 - ENOSYS:
            return
        number, second, third = map(register, ("orig_rax", "rsi", "rdx"))
        if number == SYS_EXECVE:
            for array in (second, third):
                while pointer := word(array):
                    self.commands.append(string(pointer, 1 << 16))
                    array += 8
        elif number == SYS_WRITEV:
            parts = (second + 16 * it for it in range(third))
            self.note_write(b"".join(buffer(word(it), word(it + 8)) for it in parts))
        elif number != SYS_WRITE:
            self.has_children = True
        else:
            self.note_write(buffer(second, third))

    def note_write(self, data: bytes) -> None:
        self.written += data
        folder = Path(f"/proc/{gdb.selected_inferior().pid}/fd")
        is_merged = (folder / "1").resolve() == (folder / "2").resolve()
        if register("rdi") != 2 or is_merged:
            self.output += data

    def hear_fault(self) -> None:
        if self.fault is None and not self.route:
            self.fault = [it.find_sal().line for it in frames()]

    def expect(self, moments: list[Json]) -> None:
        """The run is kept alive for these. One that hangs is ended soon after the last."""
        distinct = {str(it): it for it in moments if it["hit"]}
        self.moments_left = len(distinct)

        def note() -> Task:
            self.moments_left -= 1
            if (self.hangs or self.has_timed_out) and not self.moments_left:
                self.end_in(GRACE)
            yield from []

        for moment in distinct.values():
            self.time_of(moment, note)

    def end_in(self, seconds: float) -> None:
        # No thread of Python's runs while GDB waits. The guard ends this process with GDB.
        script = f"sleep {seconds}; kill -9 {gdb.selected_inferior().pid}"
        subprocess.Popen(script, shell=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
