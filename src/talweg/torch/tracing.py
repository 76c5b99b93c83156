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


class Program(NamedTuple):
    #: The body of a function of the tuples `given` and `constants`, which returns a tuple.
    body: str
    constants: list[float]


class Tape:
    """The assignments and the constants recorded so far."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.constants: list[float] = []

    def name(self, value: Any) -> str:
        if isinstance(value, Symbol):
            return value.name
        if isinstance(value, bool | np.bool_):  # as in (g > 0) & (k > 1)
            return str(value)
        self.constants.append(float(value))
        return f"constants[{len(self.constants) - 1}]"

    def record(self, form: str, *values: Any) -> "Symbol":
        result = Symbol(self, f"x{len(self.lines)}")
        self.lines.append(f"{result.name} = {form.format(*map(self.name, values))}")
        return result


class Symbol(NDArrayOperatorsMixin):
    """A number that is not known yet. As in a kernel, `x += 1` makes a new one."""

    def __init__(self, tape: Tape, name: str) -> None:
        self.tape, self.name = tape, name

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        if method != "__call__":
            return NotImplemented
        if ufunc is np.power and isinstance(inputs[1], Integral):  # which compiles to multiplications
            return self.tape.record(f"{{}} ** {int(inputs[1])}", self)
        return self.tape.record(f"{ufunc.__name__}({', '.join(['{}'] * len(inputs))})", *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.tape.record("{1} if {0} else {2}", *arguments) if function is np.where else NotImplemented

    def __bool__(self) -> bool:
        raise InputError("a rule must not use `if` on a weight, a gradient or its state: use optim.where")


def traced(function: Callable[..., Any], count: int) -> Program:
    """What a function does to so many numbers."""
    tape = Tape()
    results = function(*(Symbol(tape, f"given[{n}]") for n in range(count)))
    return Program("; ".join([*tape.lines, f"return {', '.join(map(tape.name, results))},"]), tape.constants)
