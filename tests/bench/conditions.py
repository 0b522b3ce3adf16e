"""Seeds regressions that show only for some inputs, and tries each condition on new inputs.

usage: conditions.py WHYBROKE [PROGRAM:FIRST:COUNT...]

An even seed gets a suite of 30 passing tests beside the failing one, and an odd seed only that one.
A seed is kept if it fails 10% to 80% of 200 random inputs, which the analysis never sees. A
condition predicts a failure if it holds in any visit. Negative seeds fail on 200 inputs of all
topics, and must get no condition. After a single seed it leaves the folders, for a closer look.
"""

import json
import operator
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from condition_inputs import TOPICS
from materialize import materialize
from mutants import CASES
from regression_edits import add, change, delete

Json = Any
HERE = Path(__file__).resolve().parent
NEW_INPUTS, SUITE, PROBES = 200, 30, 20
FAILING_SHARE = (0.1, 0.8)
DEFAULTS = [f"{name}:{seeds}" for name in TOPICS for seeds in ("500:20", "-43:3")]
HEADERS = {"sprintf": ("stb/stb_sprintf.h", "cc"), "picojson": ("picojson.h", "c++")}
BUILD = "make -s CFLAGS='-g -O0'"
# By the bits of a relation.
COMPARISONS = {1: operator.lt, 2: operator.eq, 4: operator.gt, 8: operator.ne}


class Seed(NamedTuple):
    failing: str
    suite: list[str]
    # Each with whether it fails.
    new: list[tuple[str, bool]]


def shell(command: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)


def prepare(name: str, tree: Path) -> None:
    """Builds the program there, and beside it with coverage."""
    if name == "lua":
        materialize(CASES / "lua-wrap-after-error", tree)
        for folder in ("tests", ".git"):
            shutil.rmtree(tree / folder)
    else:
        (header, compiler), (driver,) = HEADERS[name], (HERE / "conditions").glob(f"{name}.*")
        (tree / "src").mkdir(parents=True)
        shutil.copy(Path("/usr/include") / header, tree / "src")
        shutil.copy(driver, tree)
        rule = f"subject: {driver.name} src/{Path(header).name}\n\t{compiler} $(CFLAGS) $< -o $@\n"
        (tree / "Makefile").write_text(rule)
    shutil.copytree(tree, tree.with_name("good"))
    shell("make CFLAGS=--coverage", Path(shutil.copytree(tree, tree.with_name("counted"))))
    shell(BUILD, tree).check_returncode()


def behaviour(tree: Path, text: str) -> tuple[int, bytes]:
    command = ["./subject", "/dev/stdin"]
    try:
        done = subprocess.run(
            command, cwd=tree, input=text.encode(), capture_output=True, timeout=1
        )
    except subprocess.TimeoutExpired:
        return -1, b""
    return done.returncode, done.stdout


def covered(counted: Path, texts: list[str]) -> set[tuple[str, int]]:
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(shutil.copytree(counted, Path(folder) / "tree"))
        strip = str(len(counted.parts) - 1)
        for text in texts:
            variables = {"GCOV_PREFIX": str(tree), "GCOV_PREFIX_STRIP": strip}
            command = ["./subject", "/dev/stdin"]
            subprocess.run(
                command, cwd=tree, input=text.encode(), env=variables, capture_output=True
            )
        units = shell("gcov --json-format --stdout $(find . -name '*.gcda')", tree).stdout
    return {
        (file["file"], line["line_number"])
        for unit in units.splitlines()
        for file in json.loads(unit)["files"]
        for line in file["lines"]
        if line["count"] and file["file"].startswith("src/")
    }


def seed_regression(name: str, built: Path, tree: Path, seed: int) -> Seed:
    """Leaves the edit in `tree`."""
    chance, counted = Random(f"{name} {seed}"), built.with_name("counted")
    least, most = (1, 1) if seed < 0 else FAILING_SHARE
    while True:
        topics = TOPICS[name] if seed < 0 else [chance.choice(TOPICS[name])]
        texts = [topic(chance) for topic in islice(cycle(topics), 2 * NEW_INPUTS)]
        right = {text: behaviour(built, text) for text in texts}
        texts = [text for text in texts if right[text][0] == 0]
        # A line that this input runs too is likely to fail on all.
        common = set() if seed < 0 else covered(counted, ["print(1)"])
        lines = sorted(covered(counted, texts[:PROBES]) - common)
        for file, line in chance.sample(lines, min(len(lines), 100)):
            old = (built / file).read_text()
            edited = chance.choice([change, change, add, delete])(old.split("\n"), line - 1, chance)
            if not edited:
                continue
            (tree / file).write_text("\n".join(edited))
            fails: dict[str, bool] = {}
            for count in (PROBES, len(texts)) if not shell(BUILD, tree).returncode else ():
                results = {text: behaviour(tree, text) for text in texts[:count]}
                fails = {text: result != right[text] for text, result in results.items()}
                hangs = (-1, b"") in results.values()
                if hangs or not least <= sum(map(fails.__getitem__, texts[:count])) / count <= most:
                    break
                new = texts[:NEW_INPUTS]
                rest = [text for text in dict.fromkeys(texts[NEW_INPUTS:]) if text not in new]
                if count > PROBES and (failing := [text for text in rest if fails[text]]):
                    suite = [text for text in rest if not fails[text]][: 0 if seed % 2 else SUITE]
                    return Seed(failing[0], suite, [(text, fails[text]) for text in new])
            (tree / file).write_text(old)


def plain(value: Json) -> Json:
    """A stored value as Python compares it. `None` if it is not known."""
    if isinstance(value, str):
        return 0 if value == "Null" else None
    ((kind, content),) = value.items()
    if kind == "Float":
        return memoryview(int(content).to_bytes(8, sys.byteorder)).cast("d")[0]
    return content if kind == "Integer" else f"{kind} {content}"


def holds(claim: Json, values: list[Json]) -> bool:
    ((kind, own),), row = claim.items(), list(map(plain, values))
    if kind == "OneOf":
        return row[own[0]] in map(plain, own[1])
    if kind == "Multiple":
        return row[own[0]] is not None and bool(row[own[1]]) and row[own[0]] % row[own[1]] == 0
    ((term, other),) = own["right"].items()
    left, right = row[own["left"]], row[other] if term == "Variable" else plain(other)
    bits = [2, 8] if isinstance(left, str) or isinstance(right, str) else [1, 2, 4]
    is_known = left is not None and right is not None
    return is_known and any(own["relation"] & bit and COMPARISONS[bit](left, right) for bit in bits)


def is_true(fact: Json, run: Json, visit: Json) -> bool:
    ((kind, own),) = fact["statement"].items()
    if kind == "Order":
        past = None if visit["history"] is None else run["histories"][visit["history"]]
        if not past or past["entry"] != fact["point"]:
            return False
        calls = [past["last"]] if own["is_direct"] else past["earlier"]
        return bool((own["callee"] in calls) != own["is_negated"])
    return any(
        (row["side"], row["point"]) == (fact["side"], fact["point"])
        and all(holds(claim, row["values"]) for claim in own)
        for row in map(run["rows"].__getitem__, visit["rows"])
    )


def predictions(out: Path, texts: list[str]) -> list[bool]:
    """Traces the inputs as tests that always pass, and tries the condition on their visits."""
    folder = out / "artifacts"
    for number, text in enumerate(texts):
        (folder / f"new-{number}").write_text(text)
    tests = [f"./subject {folder}/new-{number} || true" for number in range(len(texts))]
    (folder / "new.list").write_text("\n".join(tests))
    plans = "bad-all.plan twin-1-all.plan"
    shell(
        "whybroke-run-tests bad.build --test-list new.list -j1 -o new.outcomes &&"
        f" whybroke-trace-collect {plans} changes culprits bad.build new.outcomes --nearby 1"
        " --twin-output new.twin -o new.traces &&"
        " whybroke-infer-fsa new.traces --orders -o new.orders &&"
        " whybroke-infer-invariants new.traces new.orders --twin new.twin --condition-of new"
        " --partial -o new",
        folder,
    ).check_returncode()
    found, new = (
        json.loads(shell(f"whybroke show --json {it}", folder).stdout)
        for it in ("1.conditions", "new")
    )
    failing = {
        run["name"]
        for run in new["runs"]
        for visit in run["visits"]
        if all(is_true(fact, run, visit) for fact in found["condition"]["facts"])
    }
    return [test in failing for test in tests]


def try_seed(name: str, built: Path, seed: int) -> Counter[str]:
    tree, out = built.with_name(f"bad{seed}"), built.with_name(f"out{seed}")
    shutil.copytree(built, tree)
    own = seed_regression(name, built, tree, seed)
    shell("rm -f subject; find . -name '*.o' -delete; mkdir tests", tree)
    for number, text in enumerate([own.failing, *own.suite]):
        (tree / f"tests/{number}.txt").write_text(text)
    done = shell(
        f"whybroke analyze --good ../good --build \"{BUILD}\" --tests 'tests/*'"
        f" --run './subject {{}}' --same-output --no-impact -j1 --out {out} --cache ../cache",
        tree,
    )
    if done.returncode:
        sys.exit(done.stderr)
    failures = json.loads((out / "report.json").read_text())["failures"]
    facts = failures[0]["condition"] if failures else []
    said = " and ".join(f"`{it['text']}` at {it['file']}:{it['line']}" for it in facts) or "none"
    if seed < 0:
        print(f"{name}:{seed} always fails: {said}", flush=True)
        return Counter({"always fail": 1, "of those, with a condition": int(bool(facts))})
    texts, verdicts = map(list, zip(*own.new, strict=True))
    right = sum(map(operator.eq, predictions(out, texts), verdicts)) / len(texts) if facts else 0
    print(f"{name}:{seed} fails {sum(verdicts)}; {right:.1%} right: {said}", flush=True)
    return Counter(
        {"seeds": 1, "with a condition": int(bool(facts)), "95% right": int(right >= 0.95)}
    )


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os.environ["PATH"] = f"{Path(sys.argv[1]).resolve().parent}:{os.environ['PATH']}"
    work, tried = Path(tempfile.mkdtemp()), []
    # With threads, a fork may hold a fresh copy of a program open, which then cannot run.
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        for name, first, count in (it.split(":") for it in sys.argv[2:] or DEFAULTS):
            built = work / name / "built"
            if not built.exists():
                prepare(name, built)
            seeds = range(int(first), int(first) + int(count))
            tried += [pool.submit(try_seed, name, built, seed) for seed in seeds]
    print(json.dumps(sum((it.result() for it in tried), Counter[str]()), indent=2))
    if len(tried) == 1:
        print(f"The analysis is in {work}.")
    else:
        shutil.rmtree(work)


if __name__ == "__main__":
    main()
