"""Random inputs for three programs, by topic. They owe nothing to the product's mutations."""

import json
from collections.abc import Callable
from random import Random

Topic = Callable[[Random], str]


def word(chance: Random, letters: str = "abcxyzAB01 ,-") -> str:
    return "".join(chance.choices(letters, k=chance.choice([0, 1, 2, 3, 5, 8, 12])))


def lua_call(pattern: str) -> Topic:
    """In the pattern, S is a string, N a small integer, F a float and T a list."""

    def call(chance: Random) -> str:
        makers: dict[str, Callable[[], str]] = {
            "S": lambda: f'"{word(chance)}"',
            "N": lambda: str(chance.randint(-6, 12)),
            "F": lambda: str(round(chance.uniform(-40, 40), chance.randint(0, 2))),
            "T": lambda: "{"
            + ", ".join(map(str, chance.sample(range(30), chance.randint(0, 7))))
            + "}",
        }
        return "".join(makers[mark]() if mark in makers else mark for mark in pattern) + "\n"

    return call


def formatted(kinds: str, argument: Topic) -> Topic:
    def line(chance: Random) -> str:
        flags = "".join(flag for flag in "-+ #0'" if chance.random() < 0.2)
        width = chance.choice(["", str(chance.randint(1, 14))])
        precision = chance.choice(["", f".{chance.randint(0, 8)}"])
        return f"%{flags}{width}{precision}{chance.choice(kinds)}\t{argument(chance)}\n"

    return line


def integer(chance: Random) -> str:
    return str(chance.choice([1, 1, -1]) * chance.randint(0, 10 ** chance.randint(0, 7)))


def real(chance: Random) -> str:
    return f"{chance.uniform(-10, 10):.{chance.randint(0, 5)}f}e{chance.randint(-6, 8)}"


def document(chance: Random, depth: int = 0) -> object:
    size = range(chance.randint(0, 3))
    makers: list[Callable[[], object]] = [
        lambda: chance.choice([True, False, None]),
        lambda: json.loads(chance.choice([integer, real])(chance)),
        lambda: word(chance, 'abc /"\\\n\t\x01é€😀'),
        lambda: [document(chance, depth + 1) for _ in size],
        lambda: {word(chance): document(chance, depth + 1) for _ in size},
    ]
    return chance.choice(makers[: 3 if depth > 1 else None])()


LUA_CALLS = [
    "print(string.sub(S, N, N))",
    "print(string.rep(S, N, S))",
    "print(string.byte(S, N, N))",
    'print(string.find(S, "[a-c]+%d?", N))',
    'print(string.gsub(S, "%a", "<%0>", N))',
    "print(tonumber(S, 16), math.fmod(F, 7))",
    "print(N // 4, N % 5, F // 3, F % 4, 1 << N)",
    "print(table.unpack(T, N, N))",
    'local t = T table.sort(t) print(table.concat(t, ","))',
    'local t = T print(table.remove(t), table.concat(table.move(t, 1, #t, 2), ","))',
    "for i = N, N, 2 do print(i) end",
    "print(utf8.len(S), math.tointeger(F), math.floor(F), math.max(N, N, F))",
]
TOPICS: dict[str, list[Topic]] = {
    "lua": [lua_call(pattern) for pattern in LUA_CALLS],
    "sprintf": [
        formatted("di", integer),
        formatted("xXob", integer),
        formatted("f", real),
        formatted("eEgG", real),
        formatted("s", lambda chance: "x" + word(chance)),
    ],
    "picojson": [lambda chance: json.dumps(document(chance)) + "\n"],
}
