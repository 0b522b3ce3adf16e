"""What surrounds a generated project: folders, links, variables and a server on loopback."""

import shutil
import socketserver
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from differential_project import Design
from repository import ENVIRONMENT


class Site:
    def __init__(self, design: Design, folder: Path, shared: Path) -> None:
        self.design, self.shared = design, shared
        self.project, self.outside = folder / "project", folder / "outside"
        for it in (self.project, self.outside / "products", self.outside / "bin"):
            it.mkdir(parents=True)
        self.environment = ENVIRONMENT | {
            "PREFIX": str(self.outside / "products"),
            "SHARED": str(shared),
        }
        if design.setup.compresses:
            assembler = self.outside / "bin/as"
            script = f'#!/bin/sh\nexec {shutil.which("as")} --compress-debug-sections=zlib "$@"\n'
            assembler.write_text(script)
            assembler.chmod(0o755)
            self.environment["PATH"] = f"{assembler.parent}:{ENVIRONMENT['PATH']}"
        self.barred = ""

    def bar(self, part: int) -> None:
        """Changes no file that was read before: only which file a name leads to."""
        self.barred = f"tests/part{part}.in"
        names = (self.outside / f"edition-{number}" for number in range(100))
        edition, retired = [it for it in names if not it.exists()][:2]
        current, link = self.outside / "current", self.outside / "link"
        if current.exists():
            current.rename(retired)
        for folder in (edition, current):
            folder.mkdir()
            (folder / "barred").write_text(self.barred)
            (folder / "site.h").write_text(f"#define BARRED {part}\n")
        link.unlink(missing_ok=True)
        link.symlink_to(edition.name)
        (self.shared / "barred").write_text(self.barred)
        if self.design.setup.gate == "variable":
            self.environment["ENVIRONMENT"] = self.barred
        if self.design.setup.header == "CPATH":
            self.environment["CPATH"] = str(edition)

    def shell(self, command: str, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            shell=True,
            cwd=folder or self.project,
            env=self.environment,
            capture_output=True,
            text=True,
        )

    def build(self) -> bool:
        command = " && ".join(filter(None, [self.design.configure, self.design.build]))
        return self.shell(command).returncode == 0

    def passes(self, test: str) -> bool:
        result = self.shell(self.design.run.replace("{}", test))
        expected = self.design.tests[test.removesuffix(".in") + ".out"]
        return result.returncode == 0 and result.stdout == expected

    def products(self) -> dict[Path, bytes]:
        """The files that a build by hand has put outside the project."""
        files = (self.outside / "products").rglob("*")
        return {it: it.read_bytes() for it in files if it.is_file()}

    def answer(self, request: str) -> str:
        """Runs the program in a folder on a test, as a daemon would, or names the barred test."""
        if not request:
            return self.barred
        folder, test = request.rsplit(" ", 1)
        result = self.shell(f"{self.design.program} < {test}", Path(folder))
        return f"{result.returncode}\n{result.stdout}"

    @contextmanager
    def serving(self) -> Iterator[None]:
        answer = self.answer

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                self.wfile.write(answer(self.rfile.readline().decode().strip()).encode())

        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
            self.environment["PORT"] = str(server.server_address[1])
            threading.Thread(target=server.serve_forever, args=[0.02]).start()
            try:
                yield
            finally:
                server.shutdown()


@contextmanager
def site_in(folder: Path, design: Design) -> Iterator[Site]:
    with ExitStack() as stack:
        shared = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
        site = Site(design, folder, Path(shared))
        if design.setup.gate == "socket" or design.setup.program == "daemon":
            stack.enter_context(site.serving())
        yield site
