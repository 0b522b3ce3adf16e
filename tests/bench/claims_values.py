"""Tests the claims about values: what one is, how a test came out, and which line last wrote it.

GDB finds a value by its name in the source wherever it can. Only otherwise does it read the place
that the tracer has read. Each test returns whether it went by the name.
"""

import re
import struct
from contextlib import suppress

import gdb
from claims_flow import callee
from claims_session import (
    Checking,
    Ended,
    Later,
    Untestable,
    frames,
    function_at,
    instruction_at,
    read,
    require,
    string,
)
from repeat import Json, Task, raw, register, run_gdb

# The most accesses of one cell that are followed.
ACCESS_LIMIT = 20_000
SIDE_EFFECT = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)|<<=|>>=")


def by_name(expression: str) -> gdb.Value | None:
    """`None` if GDB cannot evaluate it without changing the program."""
    try:
        expanded = run_gdb(f"macro expand {expression}") if "(" in expression else expression
        if SIDE_EFFECT.search(re.sub(r"'.'", "", expanded)):
            return None
        value = gdb.parse_and_eval(expression)
        if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            value = value.referenced_value()
        value.fetch_lazy()
        return None if value.is_optimized_out else value
    except gdb.error:
        return None


def word_of(value: gdb.Value) -> int:
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_FLT:
        return int.from_bytes(struct.pack("fd"[kind.sizeof > 4], float(value)), "little")
    is_object = kind.code in (gdb.TYPE_CODE_ARRAY, gdb.TYPE_CODE_FUNC)
    return int(value.address if is_object else value) % 2**64


def by_place(session: Checking, probe: Json, expression: str) -> int:
    base = gdb.Value(session.bases[probe["module"]]).cast(gdb.lookup_type("unsigned long"))
    gdb.set_convenience_variable("base", base)
    return int(gdb.parse_and_eval(expression)) % 2**64


def reach_probe(session: Checking, seen: Json) -> Task:
    """From the start of the event, goes to the instruction that has the value."""
    probes = {(it["module"], it["offset"]): it for it in seen["probes"]}
    return probes[(yield from session.at(*probes))]


def find(session: Checking, name: str, seen: Json, probe: Json) -> Task:
    """Returns the word, and whether it was found by its name."""
    if seen["role"] == "Write" and probe["memory"]:
        address, before = by_place(session, probe, probe["memory"][0]), by_name(name)
        is_named = before is not None and before.address and int(before.address) == address
        # The address of a bit field is that of a word which also holds its neighbours.
        size = probe["memory"][1]
        is_whole = probe["layout"].get("bits", 8 * size) == 8 * size
        if is_named and is_whole and before is not None and before.type.sizeof == size:
            cell, fallback = before.address, by_place(session, probe, probe["word"])
            # A store that faults leaves nothing to read.
            with suppress(gdb.error, Ended):
                yield from session.step_over()
                return word_of(cell.dereference()), True
            return fallback, False
    elif probe["by_name"] or seen["event"] == "entry" and name.isidentifier():
        named = by_name(name)
        with suppress(gdb.error):
            if named is not None and "length" not in probe["layout"]:
                return word_of(named), True
    return by_place(session, probe, probe["word"]), False


def value(session: Checking, claim: Json) -> Task:
    seen, shown, blocks = claim["seen"], claim["shown"], list[int]()
    if "block" in shown and shown["block"]["stream"] == seen["moment"]["stream"]:
        session.time_of(shown["block"], lambda: note_block(session, blocks))
    if "unwritten" in shown:
        return (yield from unwritten(session, claim))
    yield from session.reach(seen["moment"])
    probe = yield from reach_probe(session, seen)
    layout = probe["layout"]
    length = by_place(session, probe, layout["length"]) if "length" in layout else None
    found, is_named = yield from find(session, claim["name"], seen, probe)
    if "literal" in shown:
        literal(claim, layout, found)
    elif "text" in shown:
        text = raw(shown["text"])
        there = string(found, 64) if length is None else read(found, min(length, 64) or 1)
        require(there.startswith(text), f"it is {there!r}")
    elif "pointer" in shown:
        require(found, "it is NULL")
        text = raw(shown.get("bytes") or "")
        require(not text or read(found, len(text)) == text, "other bytes lie there")
    else:
        starts = blocks if "block" in shown else addresses_of(shown["variable"])
        if not starts:
            raise Untestable("its variable or block is out of sight")
        require(found - shown["offset"] in starts, f"it is at byte {found - starts[0]}")
        text = raw(shown["bytes"] or "")
        require(not text or read(found, len(text)) == text, "other bytes lie there")
    return is_named


def note_block(session: Checking, blocks: list[int]) -> Task:
    """A template's code gives no block as its result."""
    if not re.search(r"\b(std|__gnu_cxx)::(?!nothrow|align_val)", callee()):
        yield from session.step_over()
        blocks.append(register("rax"))


def addresses_of(name: str) -> list[int]:
    """Those of the variables of this name in all open calls, and of the global."""
    found = []
    for frame in frames():
        with suppress(gdb.error, ValueError, RuntimeError):
            found.append(int(frame.read_var(name).address))
    for spelling in (f"&'{name}'", f"&{name}"):
        with suppress(gdb.error):
            found.append(int(gdb.parse_and_eval(spelling)))
    return found


def literal(claim: Json, layout: Json, found: int) -> None:
    """A macro's name has a value only in a program that was compiled with -g3."""
    text, recorded = claim["shown"]["literal"], claim["seen"]["recorded"]
    require(text in claim["text"] or re.search("NULL|the same", claim["text"]), "it says otherwise")
    if "float" in layout:
        bits = found.to_bytes(8, "little")
        number = struct.unpack_from("fd"[layout["float"] > 4], bits)[0]
        require(repr(number) == repr(float(text)), f"it is {number}")
    elif "symbol" in recorded and text.startswith("&"):
        symbol = run_gdb(f"info symbol {found}").split(" in section")[0]
        is_same = text[1:].split("::")[-1] in symbol or found in addresses_of(text[1:])
        require(is_same and " + " not in symbol, f"it is &{symbol}")
    elif "symbol" not in recorded:
        named = {"true": gdb.Value(1), "false": gdb.Value(0)}.get(text, by_name(text))
        # An object may share its name with an enumerator of another scope.
        is_object = named is not None and named.type.strip_typedefs().code == gdb.TYPE_CODE_STRUCT
        wanted = recorded["number"] if named is None or is_object else word_of(named)
        modulus = 2 ** layout.get("bits", 64)
        require((found - wanted) % modulus == 0, f"it is {found % modulus}")


def still(session: Checking, claim: Json) -> Task:
    """The trace may go on for a round or two past the moment."""
    seen, rounds, found = claim["seen"], claim["rounds"] - 2, set()
    yield from session.reach({**seen["moment"], "hit": max(seen["moment"]["hit"] - rounds + 1, 1)})
    for _ in range(min(rounds, seen["moment"]["hit"]) - 1):
        probe = yield from reach_probe(session, seen)
        found.add((yield from find(session, claim["name"], seen, probe))[0])
        yield from session.reach({**seen["moment"], "hit": 1})
    require(len(found) <= 1, f"it has had {len(found)} values")
    return False


def branch(session: Checking, claim: Json) -> Task:
    seen = claim["seen"]
    require(str(claim["holds"]).lower() in claim["text"], "it says otherwise")
    yield from session.reach(seen["moment"])
    clause, start = f"!!({claim['clause']})", register("pc")
    early = by_name(clause)
    probe = yield from reach_probe(session, seen)
    outcome = by_place(session, probe, probe["word"])
    require(outcome == seen["recorded"]["number"], "the branch goes the other way")
    named, pc = by_name(clause), register("pc")
    # In `n-- > 0`, the clause is of the value that was read.
    is_overwritten = any(it.is_store for it in function_at(pc) if start <= it.address < pc)
    if is_overwritten and early is not None and bool(early) == claim["holds"]:
        return True
    require(named is None or bool(named) == claim["holds"], f"it is {not claim['holds']}")
    return named is not None


def cell_of(session: Checking, claim: Json) -> Task:
    """A first run finds the memory that the read touches, so that the next can watch it."""
    if "cell" not in claim:
        yield from session.reach(claim["seen"]["moment"])
        probe = yield from reach_probe(session, claim["seen"])
        address, size = probe["memory"]
        start = function_at(register("pc"))[0].address
        claim["cell"] = [by_place(session, probe, address), size, session.place(start)]
        raise Later
    return claim["cell"]


def stores(session: Checking, address: int, size: int, found: list[Json]) -> Task:
    """Lists the stores to a cell until it is closed. In a library, any access may be one.

    Resume it after a system call, since no watch sees what the kernel writes.
    """
    accesses = 0

    def hear() -> None:
        nonlocal accesses
        accesses += 1
        if accesses == ACCESS_LIMIT:
            found.append({"too many": True})
        pc = register("pc")
        last = next((it for it in function_at(pc - 1) if it.next == pc), None)
        content = read(address, size)
        is_store = last.is_store if last else content != contents[0]
        if accesses < ACCESS_LIMIT and (is_store or not last):
            stack = frames()
            lines = [it.find_sal().line for it in stack[1:]]
            found.append(
                {
                    "is_sure": is_store,
                    "clock": session.clock,
                    "lines": [last.line if last else 0, *lines],
                    "is_move": any("realloc" in (it.name() or "") for it in stack),
                }
            )
        contents[0] = content

    contents, release = [b""], session.watch(address, size, hear)
    try:
        while True:
            with suppress(gdb.error):
                contents[0] = read(address, size)
            yield []
    finally:
        release()


def sets_register(session: Checking, moment: Json, name: str) -> Task:
    """No watch sees a `register` variable, so this only asks whether the line can set it."""
    yield from session.reach(moment)
    line = instruction_at(register("pc")).line
    code = (it for it in function_at(register("pc")) if it.line == line)
    targets = (it.operands.split(",")[-1] for it in code if it.mnemonic[:3] not in ("cmp", "tes"))
    require(any(re.fullmatch(rf"%[re]?{name}[dwb]?", it) for it in targets), "it is not set there")


def write(session: Checking, claim: Json) -> Task:
    seen = claim["seen"]
    if not all(it["memory"] for it in seen["probes"]):
        # An argument or a result, whose statement has a claim of its own.
        require(seen["role"] != "Write", "it is no read")
        kept = re.fullmatch(r".*\$r(bx|1[2-5])\b\W*", seen["probes"][0]["word"] or "")
        if kept and seen["role"] == "Read" and claim["event"] != "entry":
            yield from sets_register(session, claim["moment"], kept[1])
        return False
    if seen["moment"]["stream"] != claim["moment"]["stream"]:
        raise Untestable("another thread or process reads it")
    address, size, _ = yield from cell_of(session, claim)
    found: list[Json] = []
    watching, writer = stores(session, address, size, found), dict[str, int | str]()

    def note() -> Task:
        own = instruction_at(register("pc"))
        writer.update(line=own.line, callee=own.operands if own.mnemonic == "call" else "")
        with suppress(Later):
            next(watching)
            writer["is_watched"] = True
        if writer["callee"]:
            yield from session.step_over()
            next(watching, None)

    session.time_of(claim["moment"], note)
    try:
        yield from session.reach(seen["moment"])
        probe = yield from reach_probe(session, seen)
        if by_place(session, probe, probe["memory"][0]) != address:
            raise Untestable("the cell lies elsewhere in each run")
        yield from session.pause()
    finally:
        watching.close()
    require(writer, "the write comes after the read")
    if "is_watched" not in writer:
        raise Later
    if any("too many" in it for it in found):
        raise Untestable("the cell is read too often")
    # What realloc copies may be the bytes that were there.
    sure = [it for it in found if it["is_sure"] or it["is_move"]]
    if sure and sure[-1]["is_move"]:
        raise Untestable("realloc has moved the cell")
    if claim["event"] == "entry":
        require(not sure, f"line {sure and sure[-1]['lines']} writes it")
    elif sure or not writer["callee"]:
        require(sure, "nothing writes it from then on")
        require(writer["line"] in sure[-1]["lines"], f"line {sure[-1]['lines'][:3]} writes it last")
    elif not claim["possible"] and not any(writer["line"] in it["lines"] for it in found):
        raise Untestable("only the kernel can have written it")
    return True


def unwritten(session: Checking, claim: Json) -> Task:
    """Of a local: no store comes between the entry of its function and the read."""
    address, size, entry = yield from cell_of(session, claim)
    if address < 0x7FF0_0000_0000 or claim["seen"]["moment"]["hit"] > 100:
        raise Untestable("it is no local of a function that runs a few times")
    found: list[Json] = []
    watching, entries = stores(session, address, size, found), list[int]()

    def count_entries() -> Task:
        while True:
            yield [tuple(entry)]
            if not entries:
                next(watching)
            entries.append(session.clock)

    counting = count_entries()
    session.start(counting)
    try:
        yield from session.reach(claim["seen"]["moment"])
        yield from session.pause()
    finally:
        watching.close()
        session.tasks.pop(counting, None)
    later = [it for it in found if it.get("is_sure") and it["clock"] >= entries[-1]]
    require(not later, f"line {later and later[-1]['lines'][:3]} writes it")
    return True
