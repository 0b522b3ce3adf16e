"""Measures the time from a save that breaks a small C project to the editor's diagnostic.

usage: saves.py WHYBROKE
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

Message = dict[str, Any]

FILES = {
    "Makefile": "shop: main.o price.o\n\t$(CC) $^ -o $@\n",
    "main.c": """#include <stdio.h>
int price(int count);
int main(void) {
    for (int count; scanf("%d", &count) == 1;)
        printf("%d\\n", price(count));
}
""",
    "whybroke.toml": """build = "make"
tests = "tests/*.txt"
run = "./shop < {}"
expect = "{.}.expected"
""",
}
PRICE = """static int rebate(int count) {
    return count >= %d ? 20 : 0;
}
int price(int count) {
    return count * (100 - rebate(count));
}
"""


def send(server: IO[bytes], message: Message) -> None:
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    server.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.flush()


def wait_for(server: IO[bytes], is_it: Callable[[Message], object]) -> None:
    while True:
        length = int(server.readline().split()[1])
        server.readline()
        if is_it(json.loads(server.read(length)).get("params") or {}):
            return


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "shop")
        (project / "tests").mkdir(parents=True)
        for name, text in {**FILES, "price.c": PRICE % 10}.items():
            (project / name).write_text(text)
        for count in range(1, 21):
            cents = count * (80 if count >= 10 else 100)
            (project / f"tests/{count}.txt").write_text(f"1 {count}\n")
            (project / f"tests/{count}.expected").write_text(f"100\n{cents}\n")
        command = [os.path.abspath(sys.argv[1]), "lsp", "--cache", "../cache"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=project, stdin=pipe, stdout=pipe) as server:
            assert server.stdin and server.stdout
            capabilities = {"capabilities": {"window": {"workDoneProgress": True}}}
            send(server.stdin, {"id": 0, "method": "initialize", "params": capabilities})
            send(server.stdin, {"method": "initialized", "params": {}})
            for limit in (11, 12, 13):
                wait_for(server.stdout, lambda it: "0 tests regressed" in str(it))
                start = time.perf_counter()
                (project / "price.c").write_text(PRICE % limit)
                wait_for(server.stdout, lambda it: it.get("diagnostics"))
                print(f"from the save to the diagnostic: {time.perf_counter() - start:.1f} s")
                (project / "price.c").write_text(PRICE % 10)
            wait_for(server.stdout, lambda it: "0 tests regressed" in str(it))


if __name__ == "__main__":
    main()
