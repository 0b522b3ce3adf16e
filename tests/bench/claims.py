"""Tests under GDB each claim that the sentences of an analysis make, on both runs.

usage: claims.py WHYBROKE OUT [--plant] [FILE:LINE[:VISIT]...]

OUT is the analysis's folder, and each line is also asked of `whybroke why`. It prints the false
claims and the words that no claim backs, and fails if there are any. With --plant it makes one
claim of each type false, and prints which of those it finds.
"""

import copy
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HERE = Path(__file__).resolve().parent
SCRIPTS = HERE.parents[1] / "stages" / "lib" / "gdb-script" / "src"
# GDB takes some 0.2 ms for each visit up to a moment.
HIT_LIMIT = int(os.environ.get("CLAIMS_HIT_LIMIT", "20000"))
# Each run can watch four cells that lie apart.
RUN_LIMIT = 16
SECONDS = 300
# The words that join claims, and those with which `why` heads a value.
GLUE = set(
    """after and as at branch by call does failing for from has have here in it its line not part
    passing place program run runs so the this to use version was which with writes goes""".split()
)


def unbacked(sentence: Json) -> list[str]:
    text: str = sentence["text"]
    for claim in sorted(sentence["claims"], key=lambda it: -len(it["text"])):
        text = text.replace(claim["text"], " ") if claim["text"] else text
    names = (it.get("name") or it.get("clause") or "" for it in sentence["claims"])
    for name in sorted(names, key=len, reverse=True):
        text = re.sub(rf"(?m)^`?{re.escape(name)}", " ", text) if name else text
    # That a trace does not show something is no claim about the run.
    text = re.sub(r"does not come here before its trace ends[^.]*", " ", text)
    return [it for it in re.findall(r"\w+", text.lower()) if it not in GLUE]


def farthest(claim: Any) -> int:
    """The most visits that GDB must count for it."""
    if not isinstance(claim, dict):
        return 0
    return max(int(claim.get("hit", 0)), int(claim.get("times", 0)), *map(farthest, claim.values()))


def in_gdb(whybroke: str, job: Json) -> list[Json]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "claims")
        file.write_text(json.dumps(job))
        # The guard ends the processes that GDB has let run free.
        command = [f"{whybroke}-guard", str(os.getpid()), "gdb", "-nx", "-batch-silent"]
        path = f"{HERE}:{SCRIPTS}"
        done = subprocess.run(
            [*command, "-x", str(HERE / "claims_gdb.py")],
            env={**os.environ, "CLAIMS": str(file), "PYTHONPATH": path},
            capture_output=True,
            timeout=SECONDS,
        )
        tested = json.loads(file.read_text())
    if not isinstance(tested, list) or b"Python Exception" in done.stderr:
        sys.exit(f"GDB has failed: {done.stderr.decode(errors='replace')[-3000:]}")
    return tested


def test(whybroke: str, runs: Json, sentences: list[Json]) -> list[Json]:
    """Returns all claims, each with its verdict and its sentence."""
    done, waiting = list[Json](), defaultdict[tuple[str, str], list[Json]](list)
    for number, sentence in enumerate(sentences):
        for own in sentence["claims"]:
            claim = {**own, "sentence": number}
            if farthest(claim) > HIT_LIMIT:
                done.append({**claim, "verdict": "untested", "reason": "it lies too far in"})
            else:
                waiting[claim["run"], claim["moment"]["stream"]].append(claim)
    for (run, stream), claims in waiting.items():
        for _ in range(RUN_LIMIT):
            job = {"run": runs[run], "stream": stream, "claims": claims}
            tested = in_gdb(whybroke, job) if claims else []
            done += [it for it in tested if it["verdict"] != "later"]
            claims = [it for it in tested if it["verdict"] == "later"]
            for claim in claims:
                del claim["verdict"]
        done += [{**it, "verdict": "untested", "reason": "no watch was free"} for it in claims]
        own = [it for it in done if (it["run"], it["moment"]["stream"]) == (run, stream)]
        excuse_varying(whybroke, {"run": runs[run], "stream": stream}, own)
    compare_lengths([it for it in done if "written" in it])
    return done


def excuse_varying(whybroke: str, job: Json, claims: list[Json]) -> None:
    """No rerun can test a value that is another each time, such as the time of a new file."""
    wrong = [it for it in claims if it["type"] == "value" and it["verdict"] == "false"]
    if wrong:
        time.sleep(1)
        fresh = [{key: it for key, it in claim.items() if key != "verdict"} for claim in wrong]
        for claim, again in zip(wrong, in_gdb(whybroke, {**job, "claims": fresh}), strict=True):
            if again["verdict"] == "false" and again["reason"] != claim["reason"]:
                claim.update(verdict="untested", reason="it differs from run to run")


def compare_lengths(outputs: list[Json]) -> None:
    """A run that writes nothing more has written less than the other."""
    for own in (it for it in outputs if it["bytes"] is None):
        others = [it for it in outputs if it["sentence"] == own["sentence"] and it is not own]
        if any(it["written"] <= own["written"] for it in others):
            own.update(verdict="false", reason="it writes as much as the other run")


def ask(whybroke: str, out: Path, question: str) -> Json:
    """Empty if the line has no code, or no such visit."""
    file, line, *visit = question.split(":")
    command = [whybroke, "why", f"{file}:{line}", "--claims", "--out", str(out)]
    done = subprocess.run(command + [f"--visit={it}" for it in visit], capture_output=True)
    if done.returncode and not re.search(b"has no code|there is no visit", done.stderr):
        sys.exit(f"why {question}: {done.stderr.decode(errors='replace')}")
    answer: Json = json.loads(done.stdout or "{}")
    return {**answer, "question": question} if answer else {}


def check(whybroke: str, out: Path, answers: list[Json]) -> tuple[Counter[str], list[str]]:
    """Counts the verdicts, and lists the faults. `answers` are about the first failure."""
    counts, faults = Counter[str](), []
    for number, failure in enumerate(json.loads((out / "report.json").read_text())["failures"], 1):
        if not failure["chain"] or failure["comparison"]["with"] == "models":
            continue
        if failure["rates"]:
            counts["untested: no rerun of a flaky test has the same moments"] += 1
            continue
        stored = json.loads((out / "steps" / f"{number}-claims.json").read_text())
        for step, sentence in zip(failure["chain"], stored["sentences"], strict=True):
            # A report has the lines of the bad version, and what the models add.
            shown, claimed = (re.sub(r"\d+", "", it["text"]) for it in (step, sentence))
            faults += [] if shown.startswith(claimed) else [f"other words: {step['text']}"]
        sentences = stored["sentences"] + stored["lines"] + (answers if number == 1 else [])
        for sentence in sentences:
            if (words := unbacked(sentence)) or not sentence["text"]:
                faults.append(f"no claim backs {words} in: {sentence['text']}")
        for claim in test(whybroke, stored["runs"], sentences):
            counts[claim["verdict"]] += 1
            counts["by name"] += bool(claim.get("by_name"))
            if claim["verdict"] == "untested":
                counts[f"untested: {claim['reason']}"] += 1
            elif claim["verdict"] == "false":
                what = f"{claim['type']} {claim.get('name', '')} `{claim['text']}`"
                sentence = sentences[claim["sentence"]]
                whole = f"  in: {sentence.get('question') or sentence['text']}"
                faults.append(f"false when {claim['run']}: {what}: {claim['reason']}\n{whole}")
    return counts, faults


def other_value(claim: Json) -> None:
    claim["shown"]["literal"] = str(int(claim["shown"]["literal"]) + 1)
    claim["text"] += claim["shown"]["literal"]


def other_outcome(claim: Json) -> None:
    claim["holds"] = not claim["holds"]
    claim["text"] += str(claim["holds"]).lower()


def in_own_stretch(claim: Json) -> None:
    claim.update(sites=claim["moment"]["sites"], moment={**claim["moment"], "hit": 0})


def after_the_read(claim: Json) -> None:
    if not claim["by_name"]:
        raise ValueError("no memory is read")
    claim.update(moment=claim["seen"]["moment"], event=claim["seen"]["event"])


# Each makes a true claim false, or raises an error if it does not fit that claim. A value that
# stands still must have changed before.
PLANTS: dict[str, Callable[[Json], object]] = {
    "place": lambda it: it["place"].update(line=it["place"]["line"] + 1),
    "value": other_value,
    "branch": other_outcome,
    "way": lambda it: it.update(way={"GoesTo": it["condition"][1] + 1000}),
    "call": lambda it: it.update(callee="another_function"),
    "visits": lambda it: it.update(times=it["times"] + 1, line=it["line"] + 0),
    "count": lambda it: it.update(times=it["times"] + 1, at_least=False),
    "absence": in_own_stretch,
    "write": after_the_read,
    "end": lambda it: it.update(end={"Exited": it["end"]["Exited"] + 1}),
    "output": lambda it: it.update(bytes="not " + it["bytes"]),
    "command": lambda it: it.update(bytes="not " + it["bytes"]),
    "complaint": lambda it: it.update(kind="not a " + it["kind"]),
    "jump": lambda it: it.update(lands="another_function"),
    "still": lambda it: it.update(rounds=it["moment"]["hit"] + 2),
    "use": lambda it: it.update(callee="not_" + it["callee"]),
}


def plant(whybroke: str, out: Path, answers: list[Json]) -> dict[str, bool]:
    """For each type that can be planted in the first failure's claims, whether it is found."""
    stored, planted = json.loads((out / "steps" / "1-claims.json").read_text()), dict[str, Json]()
    for claim in test(whybroke, stored["runs"], stored["sentences"] + answers):
        own = {key: it for key, it in copy.deepcopy(claim).items() if key != "verdict"}
        is_fit = claim["verdict"] == "true" and (claim["by_name"] or claim["type"] != "branch")
        try:
            if is_fit and claim["event"] != "entry" and claim["type"] not in planted:
                PLANTS[claim["type"]](own)
                planted[claim["type"]] = own
        except (KeyError, TypeError, ValueError):
            continue
    sentences = [{"text": "", "claims": [it]} for it in planted.values()]
    tested = test(whybroke, stored["runs"], sentences)
    return {it["type"]: it["verdict"] == "false" for it in tested}


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    whybroke, out = os.path.abspath(sys.argv[1]), Path(sys.argv[2])
    answers = [ask(whybroke, out, it) for it in sys.argv[3:] if it != "--plant"]
    if not all(answers):
        sys.exit("`why` has no answer for one of the lines")
    if "--plant" in sys.argv:
        print(json.dumps(plant(whybroke, out, answers), sort_keys=True))
        return
    counts, faults = check(whybroke, out, answers)
    print(json.dumps(counts, sort_keys=True))
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
