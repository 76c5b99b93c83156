"""A rule's step, recorded as plain arithmetic on one coordinate.

Whatever does not vary with the coordinate, such as Adam's bias corrections, is worked out by Python in float64 and
recorded as a constant. So a kernel can do the rest wholly in float32, which is twice as fast as mixing the two.
"""

from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from talweg.errors import InputError


class Symbol(NDArrayOperatorsMixin):
    """A number that is not known yet: a NumPy function of other symbols and of constants, or else an input.

    As in a kernel, `x += 1` makes a new one. Its `number` is its place in the list of all the symbols so far.
    """

    def __init__(self, symbols: list["Symbol"], function: str = "", operands: tuple[Any, ...] = ()) -> None:
        self.symbols, self.number, self.function, self.operands = symbols, len(symbols), function, operands
        symbols.append(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        return Symbol(self.symbols, ufunc.__name__, inputs) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return Symbol(self.symbols, "where", arguments) if function is np.where else NotImplemented

    def __bool__(self) -> bool:
        raise InputError("a rule must not use `if` on a weight, a gradient or its state: use optim.where")


class TracedStep(NamedTuple):
    #: The inputs, and then the operations in their order.
    symbols: list[Symbol]
    #: Symbols or constants.
    results: tuple[Any, ...]


class Program(NamedTuple):
    #: The body of a function of the tuples `given` and `constants`, which returns a tuple.
    body: str
    constants: list[float]


def traced(function: Callable[..., Any], count: int) -> TracedStep:
    """What a function does to so many numbers."""
    symbols: list[Symbol] = []
    return TracedStep(symbols, tuple(function(*[Symbol(symbols) for _ in range(count)])))


def as_python(trace: TracedStep) -> Program:
    """The trace as source code, which stays the same when only its constants change."""
    constants: list[float] = []

    def name(value: Any) -> str:
        if isinstance(value, Symbol):
            return f"x{value.number}"
        if isinstance(value, bool | np.bool_):  # as in (g > 0) & (k > 1)
            return str(value)
        constants.append(float(value))
        return f"constants[{len(constants) - 1}]"

    def expression(symbol: Symbol) -> str:
        match symbol.function, symbol.operands:
            case "", _:
                return f"given[{symbol.number}]"
            case "where", (condition, yes, no):
                return f"{name(yes)} if {name(condition)} else {name(no)}"
            case "power", (base, Integral() as exponent):  # which compiles to multiplications
                return f"{name(base)} ** {int(exponent)}"
        return f"{symbol.function}({', '.join(map(name, symbol.operands))})"

    lines = [f"{name(symbol)} = {expression(symbol)}" for symbol in trace.symbols]
    return Program("; ".join([*lines, f"return {', '.join(map(name, trace.results))},"]), constants)
