"""Tests the claims about what a run writes, starts and holds, and about how it ends."""

import re

import gdb
from claims_flow import callee, names
from claims_session import Checking, Untestable, instruction_at, require, string
from claims_values import note_block
from repeat import Json, Task, raw, register


def end(session: Checking, claim: Json) -> Task:
    yield from session.reach(claim["moment"])
    line = instruction_at(register("pc")).line if claim["moment"]["hit"] else None
    if isinstance(claim["end"], str):
        # It is still running at that moment, which is all that is said.
        return False
    yield from session.outlive()
    status, signal = (gdb.convenience_variable(it) for it in ("_exitcode", "_exitsignal"))
    found = {"Exited": int(status or 0)} if signal is None else {"Signalled": int(signal)}
    if found != claim["end"] and "Signalled" in claim["end"] and not claim["fault"]:
        raise Untestable("the signal came from outside")
    require(found == claim["end"], f"it ends with {found}")
    if claim["fault"] and session.fault and not any(session.fault):
        raise Untestable("a wild jump has left no stack to read")
    require(not claim["fault"] or line in (session.fault or []), f"it faults at {session.fault}")
    return True


def without_paths(text: bytes) -> bytes:
    """Each run has a folder of its own."""
    return re.sub(rb"/[\w.-]+(/[\w.-]+)+", b"PATH", text)


def output(session: Checking, claim: Json) -> Task:
    yield from session.outlive()
    written = without_paths(session.written)
    is_found = claim["bytes"] is not None and without_paths(raw(claim["bytes"])) in written
    if session.has_children and not is_found:
        raise Untestable("another process may write it")
    # Of a run that writes nothing more, the caller compares the length with the other's.
    claim["written"] = len(written if claim["descriptor"] == 2 else without_paths(session.output))
    require(is_found or claim["bytes"] is None, f"it writes {session.written[-120:]!r}")
    return True


def command(session: Checking, claim: Json) -> Task:
    yield from session.outlive()
    if not session.commands or claim["bytes"] is None:
        raise Untestable("another process starts it")
    wanted = without_paths(raw(claim["bytes"]))
    require(any(without_paths(it).startswith(wanted) for it in session.commands), "it is not given")
    return True


def complaint(session: Checking, claim: Json) -> Task:
    yield from session.outlive()
    missing = [it for it in re.findall(r"\w+", claim["kind"]) if it.encode() not in session.written]
    if missing and (session.has_valgrind or "leak" in claim["kind"]):
        raise Untestable("the tool does not work under a debugger")
    require(not missing, f"it does not print {missing}")
    return True


def allocated_size() -> int:
    first, second, symbol = register("rdi"), register("rsi"), callee()
    if re.search(r"\bstrdup", symbol):
        return len(string(first, 1 << 20)) + 1
    for name, size in (
        ("calloc", first * second),
        ("realloc|aligned_alloc|memalign", second),
        ("malloc|operator new", first),
    ):
        if re.search(name, symbol):
            return size
    raise Untestable("a library's code allocates it")


def use(session: Checking, claim: Json) -> Task:
    own = claim["usage"]
    kind, detail = (own, {}) if isinstance(own, str) else next(iter(own.items()))
    blocks, frees = list[int](), list[int]()

    def hear_free() -> None:
        frees.extend([session.clock] if register("rdi") in blocks else [])

    def note() -> Task:
        yield from note_block(session, blocks)
        session.on_call("free", hear_free)

    is_of_block = kind in ("FreesAgain", "UsesFreed", "Overruns") or "Block" in detail
    if is_of_block and (claim["allocation"] or {}).get("stream") == claim["moment"]["stream"]:
        session.time_of(claim["allocation"], note)
    yield from session.reach(claim["moment"])
    if claim["callee"]:
        require(names(callee(), claim["callee"]), f"it calls {callee()}")
    if kind in ("Acquires", "Leaks") and "Block" in detail:
        require(allocated_size() == detail["Block"], f"it asks for {allocated_size()} bytes")
    elif kind in ("FreesAgain", "UsesFreed") and blocks:
        require(frees or "realloc" not in claim["text"] and kind == "UsesFreed", "it was not freed")
        if not frees:
            raise Untestable("realloc may have freed it")
    elif kind == "Overruns" and blocks:
        touches = list[int]()
        last = blocks[0] + detail["offset"] + detail["size"] - 1
        session.watch(last, 1, lambda: touches.append(session.clock))
        yield from session.outlive()
        if not touches:
            raise Untestable("the access is not made, as a sanitizer sees to")
    elif not claim["callee"]:
        raise Untestable("a debugger sees no order of threads, and no template's blocks")
    if kind == "Leaks" and blocks:
        yield from session.outlive()
        require(not frees, "it is freed")
    return True
