"""Builds the bad version, and finds one moment of its failing run by counting probes."""

import atexit
import os
import shlex
import shutil
import subprocess
import tempfile
from typing import Any

import gdb


def prepare(build: list[bytes], root: bytes, test: bytes) -> str:
    """Returns a scratch folder. The build does nothing if its tree is still there."""
    scratch = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, scratch)
    subprocess.run([*build, "-o", os.path.join(scratch, "build")], check=True)
    os.chdir(root)
    # GDB's commands cannot hold a line break, and a test's can.
    script = os.path.join(scratch, "test")
    with open(script, "wb") as file:
        file.write(test)
    os.environ["SHELL"] = "/bin/sh"
    gdb.execute("file /bin/sh", to_string=True)
    gdb.execute(f'set args -c "$(cat {shlex.quote(script)})" </dev/null')
    return scratch


def use_input(
    scratch: str, modules: list[list[bytes]], top: bytes, name: bytes, content: bytes
) -> None:
    """Runs in a copy of the tree. Its programs are links, so that the probes fit them."""

    def copy(source: str, target: str) -> None:
        if any(os.fsencode(source) in paths for paths in modules):
            os.symlink(source, target)
        else:
            shutil.copy(source, target)

    shutil.copytree(os.fsdecode(top), f"{scratch}/tree", symlinks=True, copy_function=copy)
    tree = os.path.join(scratch, "tree", os.path.relpath(os.getcwd(), os.fsdecode(top)))
    path = os.path.join(os.fsencode(tree), name)
    os.remove(path)
    with open(path, "wb") as file:
        file.write(content)
    os.symlink(tree, f"{scratch}/root")
    gdb.execute(f"set cwd {scratch}/root")


def confine(scratch: str, guard: bytes) -> None:
    """Runs the test under the guard, as the tracer did, which also names its streams."""
    os.symlink(guard, f"{scratch}/guard")
    os.mkdir(f"{scratch}/tmp")
    gdb.execute(f"file {scratch}/guard", to_string=True)
    gdb.execute(f"set environment WHYBROKE_CONFINE_TO {os.path.realpath(scratch)}")
    gdb.execute(f"set environment TMPDIR {scratch}/tmp")
    gdb.execute(f"set args {os.getpid()} /bin/sh {gdb.parameter('args')}")


class Moment:
    """Names streams and counts visits as the tracer does."""

    def __init__(self, stream: str, visits: int) -> None:
        self.stream, self.visits = stream, visits
        # By module and offset: the kind of each probe, and whether it is of the wanted point.
        self.probes: dict[tuple[int, int], list[tuple[str, bool]]] = {}
        self.streams: dict[int, str] = {}
        self.spawns: dict[int, int] = {}
        # The kind of the last probe in each open call.
        self.calls: dict[tuple[int, str], str] = {}

    def probe(self, module: int, offset: int, kind: str, is_wanted: bool) -> None:
        self.probes.setdefault((module, offset), []).append((kind, is_wanted))

    def hear(self, news: str, fields: dict[str, Any]) -> bool:
        if news == "spawned" and fields["thread"] not in self.streams:
            self.name(**fields)
        elif news == "hit" and self.streams.get(fields["thread"]) == self.stream:
            probes = self.probes.get((fields["module"], fields["at"]), [])
            for (kind, is_wanted), (frame, _) in zip(probes, fields["values"], strict=True):
                self.visits -= self.counts(kind, (fields["thread"], str(frame))) and is_wanted
        return self.visits <= 0

    def name(self, thread: int, process: int, parent: int) -> None:
        spawner = parent if thread == process else process
        if spawner in self.streams:
            self.spawns[spawner] = self.spawns.get(spawner, 0) + 1
            self.streams[thread] = f"{self.streams[spawner]}.{self.spawns[spawner]}"
        else:
            self.streams[thread] = "0"

    def counts(self, kind: str, call: tuple[int, str]) -> bool:
        """A loop may come by an entry, and a jump by the place to which a call returns."""
        last = self.calls.get(call)
        if last and (kind == "looping entry" or (kind == "returned" and last != "call")):
            return False
        self.calls[call] = "" if kind == "exit" else kind
        return True

    def hand_over(self, sites: list[gdb.Breakpoint], title: str) -> None:
        if self.visits > 0:
            raise gdb.GdbError("The run ended before that moment. Does the test always run alike?")
        for site in sites:
            site.delete()
        gdb.execute("delete")
        gdb.execute("handle SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT stop print", to_string=True)
        gdb.execute("handle SIGINT stop print nopass", to_string=True)
        print(title)
        gdb.execute("frame")
