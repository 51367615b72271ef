"""Random well-typed scripts, each with the output that the language's rules give it.

Every expression and statement is made as its text together with a Python function that does the
same. `generator.py SEED` prints a script.
"""

from __future__ import annotations

import operator
import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Int:
    bits: int
    signed: bool

    def __str__(self) -> str:
        return f"{'' if self.signed else 'u'}int{self.bits}"

    def wrap(self, value: int) -> int:
        value %= 1 << self.bits
        return value - (1 << self.bits) if self.signed and value >> self.bits - 1 else value


INTS = [Int(bits, signed) for bits in (8, 16, 32, 64) for signed in (True, False)]
INT64, UINT64 = Int(64, True), Int(64, False)


def common(a: Int, b: Int) -> Int:
    if a.signed == b.signed:
        return Int(max(a.bits, b.bits), a.signed)
    return Int(min(64, max(t.bits * (1 if t.signed else 2) for t in (a, b))), True)


def quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "<<": operator.lshift, ">>": operator.rshift,
    "/": lambda a, b: quotient(a, b) if b else 1,
    "%": lambda a, b: a - b * quotient(a, b) if b else 1,
}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
               "==": operator.eq, "!=": operator.ne}
FOLDS: dict[str, Callable[[int, int], int]] = {"sum": operator.add, "min": min, "max": max}

MACROS = """\
macro larger(a, b) { a > b ? a : b }
macro swap($a, $b) { $kept = $a; $a = $b; $b = $kept; }
macro add_to(@m, key, n) { @m[key] += n; }
"""


def show(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(show, value))})"
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass
class State:
    """A running script. A map is a dict in @values, under its name."""

    values: dict[str, Any] = field(default_factory=dict)
    printed: list[str] = field(default_factory=list)

    def map(self, name: str) -> dict[Any, Any]:
        found: dict[Any, Any] = self.values.setdefault(name, {})
        return found


@dataclass
class Code:
    """An expression, or a statement, whose function returns "break", "continue" or None."""

    text: str
    run: Callable[[State], Any]
    type: Int = INT64
    adapts: bool = False  # a literal that takes the sign of what it meets


def apply(template: str, function: Callable[..., Any], *parts: Code, type: Int = INT64) -> Code:
    return Code(template.format(*(part.text for part in parts)),
                lambda state: function(*(part.run(state) for part in parts)), type)


def cast(type: Int, value: Code) -> Code:
    return apply(f"({type})({{}})", type.wrap, value, type=type)


def literal(value: int) -> Code:
    type = next((t for t in INTS if t.signed and t.wrap(value) == value), UINT64)
    return Code(str(value) if value >= 0 else f"({value})", lambda _: value, type,
                adapts=value >= 0 and type.signed)


def variable(name: str, type: Int = INT64) -> Code:
    return Code(name, lambda state: state.values[name], type)


def element(name: str, key: Code, zero: object, type: Int = INT64) -> Code:
    return Code(f"{name}[{key.text}]", lambda s: s.map(name).get(key.run(s), zero), type)


def arithmetic(op: str, a: Code, b: Code) -> Code:
    type = Int(64, op == "-" or any(x.type.signed and not x.adapts for x in (a, b)))
    return apply(f"({{}} {op} {{}})", lambda x, y: type.wrap(ARITHMETIC[op](type.wrap(x),
                 type.wrap(y))), a, b, type=type)


def compare(op: str, a: Code, b: Code) -> Code:
    """@a is never a literal."""
    type = common(a.type, Int(b.type.bits, a.type.signed) if b.adapts else b.type)
    return apply(f"({{}} {op} {{}})", lambda x, y: COMPARISONS[op](type.wrap(x), type.wrap(y)),
                 a, b)


def assign(name: str, value: Code, head: str = "") -> Code:
    return Code(f"{head or name} = {value.text};",
                lambda state: state.values.__setitem__(name, value.run(state)))


def update(text: str, name: str, key: Code, value: Code, merge: Callable[[Any, Any], Any]) -> Code:
    """@merge is given the old value, or None, and the new one."""
    def run(state: State) -> None:
        entries, at = state.map(name), key.run(state)
        entries[at] = merge(entries.get(at), value.run(state))

    return Code(text.format(name=name, key=key.text, value=value.text), run)


def store(name: str, key: Code, value: Code) -> Code:
    return update("{name}[{key}] = {value};", name, key, value, lambda _, new: new)


def emit(value: Code) -> Code:
    return Code(f"print({value.text});", lambda s: s.printed.append(show(value.run(s))))


def block(statements: Sequence[Code]) -> Code:
    def run(state: State) -> str | None:
        return next(filter(None, (statement.run(state) for statement in statements)), None)

    lines = "\n".join(statement.text for statement in statements).replace("\n", "\n  ")
    return Code(f"{{\n  {lines}\n}}", run)


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.longest = self.random.choice([7, 20, 200, 900])
        self.key_type, self.value_type, self.part_type = self.random.choices(INTS, k=3)
        # The types that are stored in each integer variable.
        self.stored: dict[str, list[Int]] = {}
        self.numbers: list[Code] = []
        self.loops = 0
        # Without loops, a probe with few and small values keeps them on the stack.
        self.may_loop = self.random.random() < 0.7

    def pick(self, *makers: Callable[[], Code]) -> Code:
        return self.random.choice(makers)()

    def edge_value(self) -> int:
        bits = self.random.choice([2, 7, 8, 15, 16, 31, 32, 63])
        return INT64.wrap(self.random.choice([1, -1]) * self.random.choice(
            [(1 << bits) + self.random.randint(-1, 1), self.random.getrandbits(bits)]))

    def any_int(self) -> Int:
        return self.random.choice(INTS)

    def operand(self, depth: int) -> Code:
        if self.random.random() < 0.3:
            return literal(self.edge_value())
        return self.number(depth)

    def plain_number(self) -> Code:
        """What comes from a map is unknown to the optimiser."""
        if self.numbers and self.random.random() < 0.6:
            return self.random.choice(self.numbers)
        return cast(self.any_int(), element("@input", literal(self.random.randrange(6)), 0))

    def number(self, depth: int) -> Code:
        if depth <= 0:
            return self.plain_number()
        d, choose = depth - 1, self.random.choice
        return self.pick(
            *[lambda: arithmetic(choose("+-*&|^"), self.number(d), self.operand(d))] * 4,
            lambda: arithmetic(choose("/%"), self.number(d), self.number(d)),
            lambda: arithmetic(choose("/%"), self.number(d), literal(self.edge_value() or 3)),
            lambda: arithmetic(choose(["<<", ">>"]), self.number(d),
                               arithmetic("&", cast(UINT64, self.number(d)), literal(63))),
            lambda: cast(self.any_int(), self.number(d)),
            lambda: cast(self.any_int(), self.truth(d)),
            lambda: cast(self.any_int(), apply("-{}", operator.neg, cast(INT64, self.number(d)))),
            lambda: cast(self.any_int(), apply("~{}", operator.inv, cast(INT64, self.number(d)))),
            lambda: self.conditional(d),
            lambda: self.larger(d),
            lambda: element("@numbers", self.key(d), 0, self.value_type),
            lambda: apply("{}.0", lambda pair: pair[0], self.pair(d), type=self.part_type),
            lambda: cast(INT64, apply("strlen({})", len, self.string(d))),
            lambda: cast(INT64, apply("strstr({}, {})", str.find, self.string(d), self.word(3))),
            lambda: cast(INT64, Code("len(@pairs)", lambda s: len(s.map("@pairs")))))

    def conditional(self, depth: int) -> Code:
        a, b = self.number(depth), self.number(depth)
        type = common(a.type, b.type)
        return apply("({} ? {} : {})", lambda c, x, y: type.wrap(x if c else y),
                     self.truth(depth), a, b, type=type)

    def larger(self, depth: int) -> Code:
        a, b = self.number(depth), self.plain_number()
        type = common(a.type, b.type)
        return apply("larger({}, {})", lambda x, y: max(type.wrap(x), type.wrap(y)), a, b,
                     type=type)

    def truth(self, depth: int) -> Code:
        def ordering() -> Code:
            return compare(self.random.choice(list(COMPARISONS)), self.number(depth - 1),
                           self.operand(depth - 1))

        if depth <= 0:
            return ordering()
        d, key = depth - 1, self.key(depth - 1)
        return self.pick(
            ordering, ordering, ordering,
            lambda: apply("({} && {})", operator.and_, self.truth(d), self.truth(d)),
            lambda: apply("({} || {})", operator.or_, self.truth(d), self.truth(d)),
            lambda: apply("(!{})", operator.not_, self.number(d)),
            lambda: apply("({} == {})", operator.eq, self.string(d), self.string(d)),
            lambda: apply("({} != {})", operator.ne, self.pair(d), self.pair(d)),
            lambda: apply("strcontains({}, {})", operator.contains, self.string(d), self.word(4)),
            lambda: apply("(strncmp({}, {}, {}) == 0)", lambda a, b, n: a[:n] == b[:n],
                          self.string(d), self.string(d), literal(self.random.randint(1, 12))),
            lambda: Code(f"has_key(@numbers, {key.text})",
                         lambda s: key.run(s) in s.map("@numbers")))

    def key(self, depth: int) -> Code:
        return cast(self.key_type, arithmetic("%", self.number(depth), literal(3)))

    def word(self, longest: int) -> Code:
        """Words are much alike, so that comparisons must look at their ends."""
        length = self.random.choice([0, 1, longest // 2, longest - 1, longest])
        text = ("a" * length + "".join(self.random.choices("ab", k=2)))[2:]
        return Code(f'"{text}"', lambda _: text)

    def string(self, depth: int) -> Code:
        simple = [lambda: self.word(self.longest), lambda: variable("$s0"), lambda: variable("$s1")]
        if depth <= 0:
            return self.pick(*simple)
        d = depth - 1
        return self.pick(
            *simple,
            lambda: element("@strings", self.key(d), ""),
            lambda: apply("{}.1", lambda pair: pair[1], self.pair(d)),
            lambda: apply("str({}, {})", lambda text, n: text[:n], self.string(d),
                          literal(self.random.randint(1, self.longest))),
            lambda: apply("({} ? {} : {})", lambda c, a, b: a if c else b,
                          self.truth(d), self.string(d), self.string(d)))

    def new_pair(self, depth: int) -> Code:
        return apply("({}, {})", lambda *parts: parts, cast(self.part_type, self.number(depth)),
                     self.string(depth))

    def pair(self, depth: int) -> Code:
        return self.pick(lambda: variable("$pair"), lambda: self.new_pair(depth - 1),
                         lambda: element("@pairs", self.string(depth - 1), (0, "")))

    def set_number(self) -> Code:
        target = self.random.choice([v for v in self.numbers if v.text in self.stored])
        value = cast(self.random.choice(self.stored[target.text]), self.number(3))
        return assign(target.text, apply("{}", target.type.wrap, value))

    def compound_assignment(self) -> Code:
        op, value = self.random.choice("+-*&|^/%"), cast(INT64, self.number(2))
        return Code(f"$total {op}= {value.text};",
                    assign("$total", arithmetic(op, variable("$total"), value)).run)

    def aggregate(self) -> Code:
        kind = self.random.choice(list(FOLDS))
        return update(f"{{name}}[{{key}}] = {kind}({{value}});", f"@{kind}", self.key(1),
                      cast(INT64, self.number(2)),
                      lambda old, new: new if old is None else INT64.wrap(FOLDS[kind](old, new)))

    def delete(self) -> Code:
        key = self.key(1)
        return emit(Code(f"delete(@numbers, {key.text})",
                         lambda s: s.map("@numbers").pop(key.run(s), None) is not None))

    def simple_statement(self) -> Code:
        def swap(state: State) -> None:
            state.values.update({"$s0": state.values["$s1"], "$s1": state.values["$s0"]})

        def add_up(state: State) -> None:
            total = state.values["$total"] + sum(state.map("@numbers").values())
            state.values["$total"] = INT64.wrap(total)

        return self.pick(
            self.set_number, self.set_number, self.compound_assignment, self.aggregate, self.delete,
            lambda: assign(self.random.choice(["$s0", "$s1"]), self.string(2)),
            lambda: assign("$pair", self.pair(2)),
            lambda: store("@numbers", self.key(2), cast(self.value_type, self.number(2))),
            lambda: store("@strings", self.key(1), self.string(2)),
            lambda: store("@pairs", self.string(1), self.pair(2)),
            lambda: update("{name}[{key}] = count();", "@count", self.pair(2), literal(1),
                           lambda old, new: (old or 0) + new),
            lambda: update("add_to({name}, {key}, {value});", "@added", self.string(1),
                           cast(INT64, self.number(1)), lambda a, b: INT64.wrap((a or 0) + b)),
            lambda: Code("swap($s0, $s1);", swap),
            *[lambda: Code("for ($entry : @numbers) { $total += (int64)$entry.1; }", add_up)]
            * self.may_loop,
            lambda: emit(self.number(4)), lambda: emit(self.number(3)), lambda: emit(self.truth(3)),
            lambda: emit(self.pair(2)),
            lambda: emit(apply("str_concat({}, {})", operator.add, self.string(1), self.word(9))))

    def branch(self, depth: int, may_jump: bool) -> Code:
        condition, then, otherwise = self.truth(2), *(self.body(depth, may_jump) for _ in "ab")
        return Code(f"if ({condition.text}) {then.text} else {otherwise.text}",
                    lambda s: (then if condition.run(s) else otherwise).run(s))

    def jump(self) -> Code:
        condition, word = self.truth(1), self.random.choice(["break", "continue"])
        return Code(f"if ({condition.text}) {{ {word}; }}",
                    lambda state: word if condition.run(state) else None)

    def loop(self, depth: int) -> Code:
        self.loops += 1
        name, kind = f"$i{self.loops}", self.random.choice(["for", "for", "while", "unroll"])
        rounds = literal(2) if kind == "unroll" else cast(
            INT64, arithmetic("&", self.number(1), literal(3)))
        counts = [] if kind == "unroll" else [cast(INT64, variable(name))]
        self.numbers += counts
        body = self.body(depth, may_jump=kind != "unroll")
        del self.numbers[len(self.numbers) - len(counts):]

        def run(state: State) -> None:
            values = range(rounds.run(state))
            for state.values[name] in reversed(values) if kind == "while" else values:
                if body.run(state) == "break":
                    break

        head = {"for": f"for ({name} : 0..({rounds.text}))", "unroll": "unroll(2)",
                "while": f"{name} = {rounds.text};\nwhile ({name}-- > 0)"}[kind]
        return Code(f"{head} {body.text}", run)

    def statement(self, depth: int, may_jump: bool) -> Code:
        roll = self.random.random()
        if depth and roll < 0.25:
            loops = self.may_loop and roll > 0.12
            return self.loop(depth - 1) if loops else self.branch(depth - 1, may_jump)
        return self.jump() if may_jump and roll > 0.85 else self.simple_statement()

    def body(self, depth: int, may_jump: bool) -> Code:
        return block([self.statement(depth, may_jump) for _ in range(self.random.randint(1, 3))])

    def declare_number(self, name: str) -> list[Code]:
        types = self.stored[name] = self.random.choices(INTS, k=self.random.randint(1, 2))
        type = common(types[0], types[-1])
        head = f"let {name}: {type}" if len(types) == 1 and self.random.random() < 0.5 else name
        stores = [assign(name, apply("{}", type.wrap, cast(t, self.plain_number())), head)
                  for t in types]
        self.numbers.append(variable(name, type))
        return stores

    def prologue(self) -> list[Code]:
        """Gives each variable and each map that is read its first value, and so its type."""
        statements = [store("@input", literal(i), cast(INT64, literal(self.edge_value())))
                      for i in range(6)]
        statements += [assign(name, self.word(self.longest)) for name in ("$s0", "$s1")]
        statements.append(assign("$total", cast(INT64, literal(0))))
        self.numbers.append(variable("$total"))
        for i in range(4):
            statements += self.declare_number(f"$v{i}")
        return statements + [
            assign("$pair", self.new_pair(0)),
            store("@numbers", self.key(0), cast(self.value_type, self.number(0))),
            store("@strings", self.key(0), self.string(0)),
            store("@pairs", self.string(0), variable("$pair"))]


@dataclass
class Program:
    script: str
    printed: list[str]
    maps: list[str]  # the lines at exit, sorted, as the order of ties is open


def generate(seed: int, point: str = "BEGIN") -> Program:
    generator, state = Generator(seed), State()
    statements = generator.random.choice([2, 20, 20, 40])
    body = generator.prologue() + [generator.statement(2, False) for _ in range(statements)]
    body += map(emit, [*generator.numbers, variable("$s0"), variable("$s1"), variable("$pair")])
    probe = block(body)
    probe.run(state)
    maps = [f"{name}[{show(key)[1:-1] if isinstance(key, tuple) else key}]: {show(value)}"
            for name in state.values if name.startswith("@")
            for key, value in state.map(name).items()]
    return Program(f"{MACROS}{point} {probe.text}\n", state.printed, sorted(maps))


if __name__ == "__main__":
    print(generate(int(sys.argv[1])).script, end="")
