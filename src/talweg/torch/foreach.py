"""A rule's step on many tensors of any device, as a few of PyTorch's `_foreach_` operations.

The traced step is translated into instructions. Constant factors are carried along until an addition can take them, so
that `w - rate * m / size` is one `addcdiv`. Sums keep their order. An instruction overwrites its first operand when
nothing needs that any more, so the weights and the state are updated in place.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from talweg.torch.tracing import Symbol, TracedStep

#: NumPy's functions of one number that have a multi-tensor form, by the names of the two.
UNARY = {name: name for name in "sqrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh floor ceil".split()}  # noqa: SIM905
UNARY |= {"absolute": "abs", "arctan": "atan", "sign": "sign"}
#: Constants from the reciprocal of this up to this are safe in float32, with room for one moderate factor.
MAX_CONSTANT = 1e30
#: A factor from the reciprocal of this up to this is moderate: it can be moved without risk of overflow or lost digits.
MAX_FACTOR = 1e4


class UnsupportedError(Exception):
    """The step has no multi-tensor form. PyTorch has none for a comparison, or for `where` in general."""


class Instruction(NamedTuple):
    """`torch._foreach_<name>` of some registers, and perhaps a constant.

    A register is a list of tensors that is known by its number. The first are g, w and the slots, and then each
    instruction's result has the next.
    """

    name: str
    registers: tuple[int, ...]
    constant: float | None = None


class Monomial(NamedTuple):
    """A constant times a product or a quotient of at most two registers, which has not been computed yet."""

    factor: float
    above: tuple[int, ...] = ()
    below: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return len(self.above) + len(self.below)

    @property
    def is_multiple(self) -> bool:
        """Whether it is a constant times one register."""
        return len(self.above) == 1 and not self.below


class ForeachStep:
    """The instructions for a step that maps g, w and the slots to all but g."""

    def __init__(self, trace: TracedStep) -> None:
        self.inputs = len(trace.results) + 1
        self.instructions: list[Instruction] = []
        #: For each register, the input from which it comes by way of first operands.
        self.origins = list(range(self.inputs))
        results = [_chosen(each) for each in trace.results]
        homes = {each.number: home for home, each in reversed(list(enumerate(results, 1))) if isinstance(each, Symbol)}
        operations, uses = _needed(trace.symbols[self.inputs :], results)
        terms = {n: Monomial(1.0, (n,)) for n in range(self.inputs)}

        def term_of(value: Any) -> Monomial:
            return terms[value.number] if isinstance(value, Symbol) else Monomial(float(value))

        for number, function, operands in operations:
            term = self._translate(function, list(map(term_of, operands)), homes.get(number))
            terms[number] = self._as_multiple(term) if uses[number] > 1 else term
        #: By the number of an input, the register or else the constant that replaces it.
        self.results: dict[int, int] = {}
        self.fills: dict[int, float] = {}
        for home, term in enumerate(map(term_of, results), 1):
            if not term.size:
                self.fills[home] = term.factor
            elif (register := self._computed(term)) < self.inputs and register != home:
                self.results[home] = self._emit("mul", register, constant=1.0)  # a copy, as that input will change
            else:
                self.results[home] = register

    def _emit(self, name: str, *registers: int, constant: float | None = None) -> int:
        if constant and not _within(abs(constant), MAX_CONSTANT):
            raise UnsupportedError
        instruction = Instruction(name, registers, constant)
        if instruction not in self.instructions:
            self.instructions.append(instruction)
            self.origins.append(self.origins[registers[0]])
        return self.inputs + self.instructions.index(instruction)

    def _as_multiple(self, term: Monomial) -> Monomial:
        """With its product or quotient computed."""
        if term.is_multiple or not term.size:
            return term
        name = "mul" if not term.below else "div" if term.above else "reciprocal"
        return Monomial(term.factor, (self._emit(name, *term.above, *term.below),))

    def _computed(self, term: Monomial) -> int:
        factor, (register,), _ = self._as_multiple(term)
        return register if factor == 1 else self._emit("mul", register, constant=factor)

    def _translate(self, function: str, operands: list[Monomial], home: int | None) -> Monomial:
        """`home` is the input that the value is to replace, if any."""
        if not (operands[0].size or operands[-1].size):
            raise UnsupportedError
        match function, operands:
            case "negative", [x]:
                return x._replace(factor=-x.factor)
            case "multiply", [x, y]:
                return self._product(x, y)
            case ("square", [x]) | ("power", [x, Monomial(2.0, (), ())]):
                return self._product(x, x)
            case "divide", [x, y] if y.factor:
                y = self._as_multiple(y)
                return self._product(x, Monomial(1 / y.factor, below=y.above))
            case "add", [x, y]:
                return self._sum(x, y, home)
            case "subtract", [x, y]:
                return self._sum(x, y._replace(factor=-y.factor), home)
            case "sqrt", [x] if _within(x.factor, MAX_FACTOR):
                return Monomial(math.sqrt(x.factor), (self._emit("sqrt", *self._as_multiple(x).above),))
            case _, [x] if function in UNARY:
                register = self._emit(UNARY[function], self._computed(x))
            case "power", [x, y] if not y.size:
                register = self._emit("pow", self._computed(x), constant=y.factor)
            case "maximum" | "minimum", [x, y]:
                x, y = self._base_first(x, y, home)
                name = "clamp_min" if function == "maximum" else "clamp_max"
                if y.size:
                    register = self._emit(name, self._computed(x), self._computed(y))
                else:
                    register = self._emit(name, self._computed(x), constant=y.factor)
            case _:
                raise UnsupportedError
        return Monomial(1.0, (register,))

    def _product(self, x: Monomial, y: Monomial) -> Monomial:
        if x.size and y.size == 2:
            y = self._as_multiple(y)
        if (y.size and x.size == 2) or (x.below and y.below):
            x = self._as_multiple(x)
        return Monomial(x.factor * y.factor, x.above + y.above, x.below + y.below)

    def _base_first(self, x: Monomial, y: Monomial, home: int | None) -> list[Monomial]:
        """First the operand to overwrite: the one that the result replaces, or else one that needs no work."""

        def merit(term: Monomial) -> tuple[bool, ...]:
            is_home = term.is_multiple and self.origins[term.above[0]] == home
            return term.size > 0, is_home, term.is_multiple, term.factor == 1

        return sorted([x, y], key=merit, reverse=True)

    def _sum(self, x: Monomial, y: Monomial, home: int | None) -> Monomial:
        x, y = self._base_first(x, y, home)
        x = self._as_multiple(x)
        if not y.size and _within(abs(x.factor), MAX_FACTOR):
            return Monomial(x.factor, (self._emit("add", *x.above, constant=y.factor / x.factor),))
        if y.size == 1:
            y = self._as_multiple(y)
        if y.is_multiple and y.factor == 1 - x.factor and 1 / MAX_FACTOR <= x.factor < 1:  # a running mean
            return Monomial(1.0, (self._emit("lerp", *x.above, *y.above, constant=y.factor),))
        name = "addcdiv" if y.below else "addcmul" if y.size == 2 else "add"
        return Monomial(1.0, (self._emit(name, self._computed(x), *y.above, *y.below, constant=y.factor),))

    def run(self, columns: Sequence[Sequence[Tensor]]) -> None:
        """Update the lists w and slots, which follow g in `columns` and are all of one device and type."""
        last_use = {register: n for n, each in enumerate(self.instructions) for register in each.registers}
        last_use |= dict.fromkeys(self.results.values(), len(self.instructions))
        # An input is overwritten only on the way to its own result, so that the final copies destroy nothing.
        writable = {register for home, register in self.results.items() if self.origins[register] == home}
        for n, instruction in reversed(list(enumerate(self.instructions))):
            if self.inputs + n in writable and last_use[instruction.registers[0]] == n:
                writable.add(instruction.registers[0])
        held = dict(enumerate(columns))
        for n, (name, registers, constant) in enumerate(self.instructions):
            first = registers[0]
            in_place = last_use[first] == n and (self.inputs + n in writable or first >= self.inputs)
            held[self.inputs + n] = _call(name, [held[each] for each in registers], constant, in_place)
            for register in {each for each in registers if last_use[each] == n}:
                del held[register]
        for home, register in self.results.items():
            if held[register] is not columns[home]:
                torch._foreach_copy_(list(columns[home]), list(held[register]))
        for home, value in self.fills.items():
            torch._foreach_zero_(list(columns[home]))
            torch._foreach_add_(list(columns[home]), value)


def _call(name: str, lists: list[Sequence[Tensor]], constant: float | None, in_place: bool) -> Sequence[Tensor]:
    function = getattr(torch, f"_foreach_{name}_" if in_place else f"_foreach_{name}")
    if name == "add" and len(lists) == 2:
        result = function(*lists, alpha=constant)
    else:
        result = function(*lists) if constant is None else function(*lists, constant)
    return lists[0] if in_place else result


def _within(value: float, limit: float) -> bool:
    return 1 / limit <= value <= limit


def _needed(symbols: list[Symbol], results: list[Any]) -> tuple[list[tuple[int, str, list[Any]]], Counter[int]]:
    """The number, function and operands of each symbol that leads to the results, and how often each is read."""
    operations, uses = [], Counter(each.number for each in results if isinstance(each, Symbol))
    for symbol in reversed(symbols):
        if symbol.number in uses:
            function, operands = _operation(symbol)
            operations.append((symbol.number, function, operands))
            for operand in operands:
                if isinstance(operand, Symbol):
                    uses[operand.number] += 1
    return operations[::-1], uses


def _operation(symbol: Symbol) -> tuple[str, list[Any]]:
    """Its function and operands. `optim.maximum`, `minimum` and `sign` are written with `where`, and are recognised."""
    if symbol.function == "where" and (ordered := _ordered(symbol)):
        high, low, yes, no = ordered
        if _same([yes, no], [high, low]):
            return "maximum", [_chosen(no), _chosen(yes)]
        if _same([yes, no], [low, high]):
            return "minimum", [_chosen(no), _chosen(yes)]
        if _same([low, yes, *(_ordered(no) or ())], [0, 1, 0, high, -1, high]):
            return "sign", [_chosen(high)]
    return symbol.function, list(map(_chosen, symbol.operands))


def _ordered(value: Any) -> tuple[Any, ...] | None:
    """The four values of `where(high > low, yes, no)`, if it has that form."""
    match value:
        case Symbol(function="where", operands=(Symbol(function="greater", operands=(high, low)), yes, no)):
            return high, low, yes, no
        case Symbol(function="where", operands=(Symbol(function="less", operands=(low, high)), yes, no)):
            return high, low, yes, no
    return None


def _same(these: list[Any], those: list[Any]) -> bool:
    def keys(values: list[Any]) -> list[Any]:
        return [(each.number,) if isinstance(each, Symbol) else float(each) for each in values]

    return keys(these) == keys(those)


def _chosen(value: Any) -> Any:
    """The value, or its branch if it is a `where` whose condition is known in advance, such as √v + ε > 0."""
    if not (isinstance(value, Symbol) and value.function == "where"):
        return value
    condition, yes, no = value.operands
    if not isinstance(condition, Symbol):
        return _chosen(yes if condition else no)
    match _ordered(value):
        case (high, low, yes, _) if _same([low], [0]) and _lower_bound(high) >= 1 / MAX_CONSTANT:
            return _chosen(yes)
    return value


def _lower_bound(value: Any) -> float:
    """What the value is at least, unless it is not a number."""
    if not isinstance(value, Symbol):
        return float(value)
    if value.function == "add":
        return sum(map(_lower_bound, value.operands))
    return 0.0 if value.function in ("sqrt", "absolute", "square", "exp") else -math.inf
