"""Repeats a traced run under GDB, and finds moments of one of its threads.

GDB follows only the processes that lead to that thread, and lets the others run free. A task is a
generator that yields the places at which it next wants to run.
"""

import atexit
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import tempfile
from collections.abc import Generator, Iterable
from typing import Any

import gdb

Json = dict[str, Any]
# A module's number and an offset in it, or ABSOLUTE and an address.
Place = tuple[int, int]
Task = Generator[Iterable[Place], Place, Any]
ABSOLUTE = -1


def raw(text: str) -> bytes:
    return text.encode("latin-1")


def run_gdb(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def register(name: str) -> int:
    return int(gdb.newest_frame().read_register(name)) % 2**64


def prepare(run: Json) -> list[list[bytes]]:
    """Builds the tree unless it is still there, and returns the paths of each module."""
    scratch, root = tempfile.mkdtemp(), raw(run["root"])
    atexit.register(shutil.rmtree, scratch)
    if subprocess.run([*map(raw, run["build"]), "-o", f"{scratch}/build"]).returncode:
        raise gdb.GdbError("The program of that run cannot be built.")
    os.chdir(root)
    if run["library"] and not os.path.exists(raw(run["library"][0])):
        with open(raw(run["library"][0]), "wb") as file:
            file.write(raw(run["library"][1]))
    # GDB's commands cannot hold a line break, and a test's can.
    with open(f"{scratch}/test", "wb") as file:
        file.write(raw(starter(run, scratch)))
    os.environ["SHELL"] = "/bin/sh"
    run_gdb("file /bin/sh")
    run_gdb(f'set args -c "$(cat {shlex.quote(scratch)}/test)" </dev/null')
    modules = [[os.path.join(root, raw(it)) for it in paths] for paths in run["modules"]]
    if run["input"]:
        use_input(run, scratch, {path for paths in modules for path in paths})
    return modules


def starter(run: Json, scratch: str) -> str:
    """A script that starts the test with the variables that it had, in the same order.

    A program that reads them all counts its moments by them. The user's values are those of now.
    """
    present = sorted(it for it in os.environ if re.fullmatch(r"[A-Za-z_]\w*", it, re.ASCII))
    inherited = [it for it in present if it in run["inherited"]]
    inherited += ["TMPDIR"] if run["input"] else []
    values = {name: f'"${{{number}}}"' for number, name in enumerate(inherited, 1)}
    values |= {name: shlex.quote(value) for name, value in run["variables"]}
    if "valgrind" in run["test"]:
        # As under the tracer, it only starts its program.
        with open(os.open(f"{scratch}/valgrind", os.O_WRONLY | os.O_CREAT), "w") as shim:
            shim.write('#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nexec "$@"\n')
        values["PATH"] = f"{shlex.quote(scratch)}:{values.get('PATH', '')}"
    lines = [
        "set -- " + " ".join(f'"${it}"' for it in inherited),
        "unset OLDPWD " + " ".join(present),
        *(f"export {name}={values[name]}" for name in sorted(values)),
        f"exec /bin/sh -c {shlex.quote(run['test'])}",
    ]
    return "\n".join(lines)


def use_input(run: Json, scratch: str, programs: set[bytes]) -> None:
    """Runs in a copy of the tree, under the guard, as the tracer did. The programs are links."""

    def copy(source: str, target: str) -> None:
        if os.fsencode(source) in programs:
            os.symlink(source, target)
        else:
            shutil.copy(source, target)

    top = os.fsdecode(raw(run["top"]))
    shutil.copytree(top, f"{scratch}/tree", symlinks=True, copy_function=copy)
    tree = os.path.join(scratch, "tree", os.path.relpath(os.getcwd(), top))
    path = os.path.join(os.fsencode(tree), raw(run["input"][0]))
    os.remove(path)
    with open(path, "wb") as file:
        file.write(raw(run["input"][1]))
    os.symlink(tree, f"{scratch}/root")
    os.symlink(raw(run["guard"]), f"{scratch}/guard")
    os.mkdir(f"{scratch}/tmp")
    run_gdb(f"set cwd {scratch}/root")
    run_gdb(f"file {scratch}/guard")
    run_gdb(f"set environment WHYBROKE_CONFINE_TO {os.path.realpath(scratch)}")
    run_gdb(f"set environment TMPDIR {scratch}/tmp")
    run_gdb(f"set args {os.getpid()} /bin/sh {gdb.parameter('args')}")


class Site(gdb.Breakpoint):
    """GDB works its address out again whenever a program or a library is loaded."""

    def __init__(self, session: "Session", place: Place) -> None:
        super().__init__(f"*$place({place[0]}, {place[1]})", internal=True)
        self.session, self.place, self.has_hit = session, place, False

    def stop(self) -> bool:
        is_repeated = self.has_hit and is_back_from_signal()
        self.has_hit = True
        return not is_repeated and self.session.arrive(self.place)


def is_back_from_signal() -> bool:
    """A signal during the step past a breakpoint makes GDB hit it again."""
    pattern = r"high-priority step resume .*? (0x\w+) "
    waits = re.findall(pattern, run_gdb("maint info breakpoints 0"))
    return any(int(it, 16) == register("pc") for it in waits)


def handles(number: int) -> bool:
    with open(f"/proc/{gdb.selected_inferior().pid}/status", "rb") as status:
        mask = next(it for it in status if it.startswith(b"SigCgt:")).split()[1]
    return bool(int(mask, 16) >> (number - 1) & 1)


class Session(gdb.Function):
    """Runs tasks in one thread, which is named by the spawns that lead to it, as `0.2.1` is."""

    def __init__(self, run: Json, stream: str) -> None:
        super().__init__("place")
        self.modules = prepare(run)
        self.route, self.spawns = [int(it) for it in stream.split(".")[1:]], 0
        self.thread: int | None = None
        self.forks: list[gdb.Breakpoint] = []
        self.bases: dict[int, int] = {}
        self.tasks: dict[Task, set[Place]] = {}
        self.sites: dict[Place, Site] = {}
        self.is_terminated = False

    def invoke(self, *arguments: gdb.Value) -> int:
        """A place of a module that is not loaded goes to the entry point, where it does no harm."""
        module, offset = map(int, arguments)
        if module != ABSOLUTE and module not in self.bases:
            self.find_modules()
        with open(f"/proc/{gdb.selected_inferior().pid}/auxv", "rb") as auxv:
            entry = dict(struct.iter_unpack("QQ", auxv.read()))[9]
        return self.address((module, offset)) or int(entry)

    def find_modules(self) -> None:
        starts: dict[bytes, int] = {}
        with open(f"/proc/{gdb.selected_inferior().pid}/maps", "rb") as maps:
            for fields in (line.rstrip(b"\n").split(maxsplit=5) for line in maps):
                starts.setdefault(fields[-1], int(fields[0].split(b"-")[0], 16))
        paths = ((number, it) for number, all in enumerate(self.modules) for it in all)
        self.bases = {number: starts[it] for number, it in paths if it in starts}

    def address(self, place: Place) -> int | None:
        base = 0 if place[0] == ABSOLUTE else self.bases.get(place[0])
        return None if base is None else base + place[1]

    def start(self, task: Task) -> None:
        """The tasks that it starts before it first waits will see each place before it does."""
        self.resume(task, None)

    def resume(self, task: Task, place: Any) -> None:
        try:
            self.tasks[task] = set(task.send(place))
        except StopIteration:
            self.tasks.pop(task, None)

    def arrive(self, place: Place) -> bool:
        """Returns whether breakpoints must be set or deleted, which takes a real stop."""
        if gdb.selected_thread().ptid[1] != self.thread or self.address(place) != register("pc"):
            return False
        for task in [it for it, wanted in self.tasks.items() if place in wanted]:
            self.resume(task, place)
        return self.wanted() != self.sites.keys()

    def wanted(self) -> set[Place]:
        # The last spawn may be a thread, at whose start GDB does not stop.
        return set().union(*self.tasks.values()) if len(self.route) <= 1 else set()

    def count_spawn(self) -> bool:
        """Returns whether the new thread or process is on the way."""
        self.spawns += 1
        if self.route[:1] != [self.spawns]:
            return False
        self.route, self.spawns = self.route[1:], 0
        return True

    def on_thread(self, event: gdb.NewThreadEvent) -> None:
        process, thread, _ = event.inferior_thread.ptid
        if thread not in (0, process) and self.count_spawn():
            self.thread = thread

    def on_objfile(self, event: gdb.NewObjFileEvent) -> None:
        self.bases = {}
        if gdb.selected_inferior().pid:
            self.find_modules()

    def on_stop(self, event: gdb.StopEvent) -> None:
        self.is_terminated = isinstance(event, gdb.SignalEvent) and event.stop_signal == "SIGTERM"

    def withstand(self) -> None:
        """GDB is slow, so a test's own `timeout` would end the process before its moment."""
        run_gdb("queue-signal 0")

    def launch(self) -> None:
        for command in (
            "set confirm off",
            "set pagination off",
            "set debuginfod enabled off",
            "set auto-load python-scripts off",
            "set print symbol-loading off",
            "set breakpoint always-inserted on",
            "set displaced-stepping off",
            "set backtrace past-main on",
            "set print inferior-events off",
            "set print thread-events off",
            "unset environment LINES",
            "unset environment COLUMNS",
            "handle all nostop noprint pass",
            "handle SIGINT nostop noprint pass",
            "handle SIGTERM stop",
            "starti",
        ):
            run_gdb(command)
        gdb.events.new_thread.connect(self.on_thread)
        gdb.events.new_objfile.connect(self.on_objfile)
        gdb.events.stop.connect(self.on_stop)
        run_gdb("catch fork")
        run_gdb("catch vfork")
        self.forks = list(gdb.breakpoints()[-2:])
        self.follow(False)

    def follow(self, is_fork: bool) -> None:
        """At a stop on the way. GDB makes a fork that it has caught when the process goes on."""
        is_on_way = is_fork and self.count_spawn()
        run_gdb(f"set follow-fork-mode {'child' if is_on_way else 'parent'}")
        if not self.route and gdb.selected_inferior().pid:
            while self.forks:
                self.forks.pop().delete()
            if is_on_way:
                run_gdb("stepi")
                run_gdb("set follow-fork-mode parent")
            self.thread = self.thread or gdb.selected_thread().ptid[1]

    def go_on(self) -> bool:
        """Runs to the next real stop. Returns whether the process is still there."""
        if gdb.selected_inferior().pid:
            wanted, forks = self.wanted(), sum(it.hit_count for it in self.forks)
            for place in self.sites.keys() - wanted:
                self.sites.pop(place).delete()
            self.sites |= {it: Site(self, it) for it in wanted - self.sites.keys()}
            self.is_terminated = False
            run_gdb("continue")
            if self.is_terminated and not handles(signal.SIGTERM):
                self.withstand()
            if self.forks:
                self.follow(sum(it.hit_count for it in self.forks) > forks)
        return bool(gdb.selected_inferior().pid)

    def visits(self, sites: list[Json]) -> Generator[Iterable[Place] | None, Place, None]:
        """Yields the places to wait for, and `None` at each visit to one of the sites."""
        own = {(it["module"], it["offset"]): it["after"] for it in sites}
        before = {(module, at): (module, offset) for (module, offset), at in own.items() if at}
        entries = {(it["module"], it["offset"]) for it in sites if it["is_entry"]}
        pending: set[tuple[Place, int]] = set()

        def visit(site: Place) -> tuple[Place, int]:
            """Several calls may be waiting to return, but only one is in its prologue."""
            return site, 0 if site in entries else register("rbp")

        while True:
            place = yield own.keys() | before.keys()
            if place in own and own[place] is None:
                yield None
            elif place in own and (visit(place) in pending or not is_jump_target()):
                pending.discard(visit(place))
                yield None
            if place in before:
                pending.add(visit(before[place]))

    def reach(self, moment: Json) -> Task:
        """Ends at the moment."""
        visits, left = self.visits(moment["sites"]), moment["hit"]
        wanted = next(visits)
        while left:
            left -= wanted is None
            if left:
                wanted = next(visits) if wanted is None else visits.send((yield wanted))


JUMP_TARGETS: dict[int, bool] = {}


def is_jump_target() -> bool:
    """Whether a jump of the present function leads to the present instruction."""
    pc = register("pc")
    if pc not in JUMP_TARGETS:
        JUMP_TARGETS[pc] = bool(re.search(rf"\sj\w+\s+{pc:#x}\b", run_gdb("disassemble")))
    return JUMP_TARGETS[pc]


def stop_at(run: Json, moment: Json, title: str) -> None:
    session = Session(run, moment["stream"])
    session.start(session.reach(moment))
    session.launch()
    while session.tasks:
        if not session.go_on():
            raise gdb.GdbError("The run ended before that moment. Does the test always run alike?")
    for own in [*session.sites.values(), *session.forks]:
        own.delete()
    run_gdb("handle SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT stop print")
    run_gdb("handle SIGINT stop print nopass")
    print(title)
    gdb.execute("frame")
