"""GDB's side of the checker: tests the claims about one thread of one run.

CLAIMS names a JSON file with `run`, `stream` and `claims`. It is replaced by the claims, each with
a `verdict`, and a `reason` unless that is `true`.
"""

import json
import os
from contextlib import suppress

import claims_effects
import claims_flow
import claims_values
import gdb
from claims_session import CAUGHT, Checking, Condition, Ended, Later, Untestable, Untrue
from repeat import Json, Task, run_gdb


def tested(session: Checking, claim: Json) -> Task:
    modules = (claims_values, claims_flow, claims_effects)
    test = next(getattr(it, claim["type"]) for it in modules if hasattr(it, claim["type"]))
    try:
        claim["by_name"] = yield from test(session, claim)
        claim["verdict"] = "true"
    except Later:
        claim["verdict"] = "later"
    except Untestable as reason:
        claim.update(verdict="untested", reason=str(reason))
    except (Untrue, Ended, gdb.error) as reason:
        claim.update(verdict="false", reason=str(reason) or "the run ends before that moment")
        if claim.get("seen", {}).get("varies"):
            claim.update(verdict="untested", reason="it differs from run to run")
        elif session.is_cut_short(reason):
            claim.update(verdict="untested", reason="a time limit ends the run")


def main() -> None:
    with open(os.environ["CLAIMS"]) as file:
        job = json.load(file)
    claims: list[Json] = job["claims"]
    for command in (
        "set debug-file-directory",
        "set may-call-functions off",
        "set print asm-demangle on",
        "set breakpoint pending on",
    ):
        run_gdb(command)
    session = Checking(job["run"], job["stream"])
    session.expect([it[key] for it in claims for key in ("moment", "until") if it.get(key)])
    session.launch()
    for claim in claims:
        session.start(tested(session, claim))
    if any(it["type"] in ("output", "command", "complaint") for it in claims):
        Condition("system_call", f"syscall {CAUGHT}", session.hear_system_call)
    Condition("fault", "signal SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT", session.hear_fault)
    try:
        while not all("verdict" in it for it in claims) and session.go_on():
            pass
    except gdb.error:
        # Our own time limit may end the process while GDB is reading it.
        if not (session.hangs or session.has_timed_out):
            raise
        with suppress(gdb.error):
            run_gdb("kill")
    for task in list(session.tasks):
        try:
            task.throw(Ended())
        except (StopIteration, Ended):
            continue
    with open(os.environ["CLAIMS"], "w") as file:
        json.dump(claims, file)
    if gdb.selected_inferior().pid:
        run_gdb("kill")


main()
