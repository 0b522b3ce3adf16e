"""Tests the claims about where a run goes. Lines and callees come from GDB's own tables."""

import re
from collections.abc import Callable

import gdb
from claims_session import (
    Checking,
    Ended,
    Instruction,
    Untestable,
    Untrue,
    frames,
    function_at,
    instruction_at,
    require,
    word,
)
from repeat import Json, Place, Task, register, run_gdb

# A line, the symbol of a callee, or `None` for the return.
Move = int | str | None
# How many lines away a call or a write may be, and how many a return.
REACH, EPILOGUE = 2000, 12


def names(symbol: str, function: str) -> bool:
    """Whether a symbol is of a function, which is named without template arguments."""
    last = re.split(r"::(?=operator)|::(?![^<]*>)", function)[-1].split("[abi:")[0]
    return last.startswith(("operator", "{", "(")) or bool(re.search(re.escape(last), symbol))


def place(session: Checking, claim: Json) -> Task:
    yield from session.reach(claim["moment"])
    wanted, pc = claim["place"], register("pc") - (claim["event"] == "returned")
    own = gdb.find_pc_line(pc)
    # Code of a library's header stands at the line that has called it.
    lines, functions = [own.line], []
    block = gdb.block_for_pc(pc)
    while block and not block.is_static:
        functions += [block.function.print_name] if block.function else []
        block = block.superblock
    for frame in frames()[: len(functions)]:
        lines.append(frame.find_sal().line)
    symbol = run_gdb(f"info symbol {pc}")
    require(any(names(it, wanted["function"]) for it in [*functions, symbol]), f"it is in {symbol}")
    if len(functions) > 1 and wanted["line"] not in lines:
        raise Untestable("the code is inlined")
    require(claim["event"] == "entry" or wanted["line"] in lines, f"it is on line {own.line}")
    return True


def destination(branch: Instruction) -> int:
    """Of the present instruction, which is a call or a jump."""
    if branch.target is not None:
        return branch.target
    if slot := re.search(r"# (0x\w+)", branch.operands):
        return word(int(slot[1], 16))
    if held := re.fullmatch(r"\*%(\w+)", branch.operands):
        return register(held[1])
    parts = re.fullmatch(r"\*(-?0x\w+)?\((?:%(\w+))?(?:,%(\w+),(\d))?\)", branch.operands)
    if not parts:
        raise Untestable(f"{branch.operands} is no known operand")
    offset, base, index, scale = parts.groups()
    scaled = register(index) * int(scale) if index else 0
    return word((int(offset or "0", 16) + (register(base) if base else 0) + scaled) % 2**64)


def callee() -> str:
    own = instruction_at(register("pc"))
    require(own.mnemonic.startswith(("call", "jmp")), f"it makes no call, but {own.mnemonic}")
    return f"{own.operands} {run_gdb(f'info symbol {destination(own)}').strip()}"


def call(session: Checking, claim: Json) -> Task:
    yield from session.reach(claim["moment"])
    require(names(callee(), claim["callee"]), f"it calls {callee()}")
    return True


def jump(session: Checking, claim: Json) -> Task:
    yield from session.reach(claim["moment"])
    require(re.search("longjmp|throw|_Unwind_", callee()), f"it calls {callee()}")
    stack = [it.name() or "" for it in frames()]
    require(any(names(it, claim["lands"]) for it in stack), f"only {stack} are open")
    return True


def follow(session: Checking, decide: Callable[[list[Move]], bool | None]) -> Task:
    """Follows the present call until its moves decide."""
    moves: list[Move] = []
    address = register("pc")
    while (verdict := decide(moves)) is None:
        own = instruction_at(address)
        last = next((it for it in reversed(moves) if isinstance(it, int)), None)
        if own.line not in (0, last):
            moves.append(own.line)
            continue
        address = own.next
        if own.mnemonic.startswith("ret"):
            moves.append(None)
        elif own.mnemonic.startswith(("call", "j")):
            yield from session.at(session.place(own.address))
            if own.mnemonic.startswith("call"):
                moves.append(callee())
            elif own.mnemonic == "jmp":
                address = destination(own)
            else:
                ways = [session.place(it) for it in (own.next, destination(own))]
                address = session.address((yield from session.at(*ways))) or 0
    require(verdict, f"it goes {[it for it in moves if not isinstance(it, str)][:8]}")


def way(session: Checking, claim: Json) -> Task:
    own = claim["way"]
    kind, detail = (own, None) if isinstance(own, str) else next(iter(own.items()))
    first, last = claim["condition"]

    def decide(moves: list[Move]) -> bool | None:
        lines = [it for it in moves if isinstance(it, int)]
        calls = [it for it in moves if isinstance(it, str)]
        is_over = None in moves or len(lines) > (EPILOGUE if kind == "Returns" else REACH)
        onward = next((it for it in lines if not first <= it <= last), None)
        holds = {
            "Calls": any(names(it, str(detail)) for it in calls),
            "Sets": any(it in claim["writing_lines"] for it in lines),
            "Returns": None in moves,
            "Throws": any(re.search("__cxa_(allocate_e|rethrow)", it) for it in calls),
        }.get(kind)
        if holds is not None:
            return holds or (False if is_over else None)
        if onward is None:
            return kind in ("Skips", "EndsLoop") if is_over else None
        if kind == "GoesTo":
            return bool(onward == detail)
        start, end = detail or claim["body"]
        return bool((start <= onward <= end) == (kind == "Loops"))

    yield from session.reach(claim["moment"])
    may_unwind = any("_Unwind_Resume" in it.operands for it in function_at(register("pc")))
    try:
        yield from follow(session, decide)
    except Ended:
        if may_unwind:
            raise Untestable("an exception decides the way") from None
        raise
    return True


def compare(claim: Json, times: int) -> None:
    holds = times >= claim["times"] if claim["at_least"] else times == claim["times"]
    require(holds, f"it runs {times} times")


def count(session: Checking, claim: Json) -> Task:
    times = 0
    try:
        while not claim["at_least"] or times < claim["times"]:
            yield from session.reach({"sites": claim["sites"], "hit": 1})
            times += 1
    except Ended:
        compare(claim, times)
    return False


def edges(session: Checking, line: int) -> dict[Place, bool]:
    """Where control can enter or leave a line of the present function, and which are on it."""
    code, found = function_at(register("pc")), {}
    on_line = {it.address for it in code if it.line == line}
    for own in code:
        is_jump = own.mnemonic.startswith("j")
        leaves = is_jump or (own.next in on_line) != (own.address in on_line)
        for onward in [own.next, own.target if is_jump else None] if leaves else []:
            if onward in on_line or onward and own.address in on_line:
                found[session.place(onward or 0)] = onward in on_line
    first, last = min(on_line), max(on_line)
    if any(first < it.address < last and it.line != line for it in code):
        # From the code in between, control may go back without coming by the line.
        jumps = (it for it in code if it.mnemonic.startswith("j") and it.address > first)
        loops = (it.target for it in jumps if it.target and it.target < it.address)
        body = next((it.next for it in code if it.operands == "%rsp,%rbp"), first)
        for start in {body, *(it for it in loops if code[0].address <= it < last)}:
            found[session.place(start)] = start in on_line
    return found


def body_at(address: int) -> int | None:
    """The start of the innermost function, which may be an inlined copy."""
    block = gdb.block_for_pc(address)
    while block and not block.function:
        block = block.superblock
    return block.start if block else None


def inlining_body(line: int) -> int | None:
    """If an inlined call of this line starts here, as `body_at` for the calling code."""
    pc, bodies = register("pc"), []
    block = gdb.block_for_pc(pc)
    while block and block.start <= pc < block.end:
        bodies += [block] if block.function else []
        block = block.superblock
    # GDB gives the symbol of an inlined function the line of its call.
    for inner, outer in zip(bodies, bodies[1:], strict=False):
        if inner.start == pc and inner.function and inner.function.line == line:
            return outer.start
    return None


def entries(session: Checking, claim: Json) -> Task:
    """Those of a line that holds a function's name. A line without code has none."""
    if len(claim["sites"]) > 1 and claim["event"] != "entry":
        raise Untestable("the line holds a function's name and more")
    places, functions = [(it["module"], it["offset"]) for it in claim["sites"]], set[int]()

    def find_functions() -> Task:
        yield places
        functions.update(function_at(at)[0].address for it in places if (at := session.address(it)))

    session.start(find_functions())
    first = claim["moment"]["sites"] if claim["visit"] else claim["sites"]
    try:
        yield from count(session, {**claim, "sites": first})
        require(claim["visit"] in (None, claim["moment"]["hit"]), "that is another visit")
    except Untrue:
        if len(functions) > 1:
            raise Untestable("the line's function has several instances") from None
        raise
    return False


def visits(session: Checking, claim: Json) -> Task:
    """A visit lasts until control goes back, or past the last code of the line."""
    if claim["line"] is None:
        return (yield from entries(session, claim))
    told = session.time_of(claim["moment"]) if claim["visit"] else []
    sites = {(it["module"], it["offset"]) for it in claim["sites"]}
    places = dict[Place, bool]()
    starts, latest, ends = list[int](), dict[int, int](), dict[int, int]()
    # The line of an inlined call may have no instruction before the callee, or none at all.
    callers = dict[int, int]()
    try:
        while not claim["at_least"] or len(starts) < claim["times"] or claim["visit"] and not told:
            here = yield places.keys() | sites
            pc, frame = register("pc"), register("rbp")
            code = function_at(pc)
            if here in sites and code[0].address not in ends:
                own = [it.address for it in code if it.line == claim["line"]]
                ends[code[0].address] = max(own, default=pc)
                places |= edges(session, claim["line"]) if own else {}
            is_on_line = instruction_at(pc).line == claim["line"]
            if here in sites and not is_on_line and (caller := inlining_body(claim["line"])):
                callers[pc] = caller
            elif not is_on_line:
                if not (code and latest.get(frame, pc) < pc < ends.get(code[0].address, pc)):
                    latest.pop(frame, None)
                continue
            # GDB gives code that has no line the line before it.
            if frame not in latest and here not in sites and gdb.find_pc_line(pc).pc != pc:
                continue
            before = latest.get(frame, pc)
            bodies = {callers.get(it, body_at(it)) for it in (before, pc)}
            starts += [] if before < pc and len(bodies) == 1 else [session.clock]
            latest[frame] = pc
    except Ended:
        compare(claim, len(starts))
    number = sum(it <= told[0] for it in starts) if told else None
    require(number == claim["visit"], f"that is visit {number}")
    return True


def absence(session: Checking, claim: Json) -> Task:
    until = session.time_of(claim["until"]) if claim["until"] else []
    ends = [(it["module"], it["offset"]) for it in (claim["until"] or {"sites": []})["sites"]]
    sites, calls = [(it["module"], it["offset"]) for it in claim["sites"]], list[str]()
    yield from session.reach(claim["moment"])

    def hear() -> None:
        caller = gdb.newest_frame().older()
        if caller and caller.find_sal().symtab and not until:
            calls.append(f"{caller.name()} calls it")

    is_named = bool(re.fullmatch(r"[\w:]+", claim["callee"] or ""))
    stop = session.on_call(claim["callee"], hear) if is_named else None
    try:
        while not until:
            here = yield sites + ends
            if here in sites and not until:
                raise Untrue(f"it comes to line {instruction_at(register('pc')).line}")
    except Ended:
        require(not claim["until"], "the run ends before the stretch does")
    finally:
        _ = stop and stop()
    require(not calls, "".join(calls[:1]))
    return is_named
