"""Arithmetic on one row, as a graph of a few operations that SQL, ONNX and Python can all carry out.

A missing number is NULL in SQL and NaN elsewhere. Arithmetic passes it on, and no comparison with it holds.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

#: Terms that one sum or maximum takes. Longer ones are grouped, since databases limit depth and arguments.
MAX_OPERANDS = 30


@dataclass(frozen=True, eq=False)
class Node:
    """One operation. Python's arithmetic, `<`, `>`, `&`, `|` and `~` make more of them.

    Parameters
    ----------
    op : str
        Its name. Each is made by one function of this module, or by a `Reading`.
    args : tuple of Node
        Its operands.
    data : object
        What is the same for all rows, such as a table or a column's name.
    """

    op: str
    args: tuple["Node", ...] = ()
    data: Any = None

    def __add__(self, other: "Operand") -> "Node":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Node":
        return apply("subtract", self, other)

    def __rsub__(self, other: "Operand") -> "Node":
        return apply("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Node":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Node":
        return apply("divide", self, other)

    def __floordiv__(self, other: "Operand") -> "Node":
        return apply("floor", self / other)

    def __lt__(self, other: "Operand") -> "Node":
        return apply("less", self, other)

    def __gt__(self, other: "Operand") -> "Node":
        return apply("less", other, self)

    def __and__(self, other: "Node") -> "Node":
        return apply("both", self, other)

    def __or__(self, other: "Node") -> "Node":
        return apply("either", self, other)

    def __invert__(self) -> "Node":
        """Only for a condition that no missing number enters, since SQL's NOT leaves NULL as it is."""
        return apply("negation", self)


Operand = Node | float | str
MISSING_NUMBER = Node("constant", data=math.nan)


def apply(op: str, *operands: Operand, data: Any = None) -> Node:
    """An operation on nodes and constants."""
    return Node(op, tuple(each if isinstance(each, Node) else Node("constant", data=each) for each in operands), data)


def where(condition: Node, then: Operand, otherwise: Operand) -> Node:
    """One of two values. Both may be worked out, so neither may fail."""
    return apply("where", condition, then, otherwise)


def equal(left: Operand, right: Operand) -> Node:
    """Whether two numbers are the same."""
    return apply("equal", left, right)


def is_missing(number: Node) -> Node:
    """Whether a number is missing."""
    return apply("is_missing", number)


def filled(number: Node, fill: Operand) -> Node:
    """The number, or `fill` where it is missing."""
    return apply("filled", number, fill)


def total(terms: Sequence[Operand]) -> Node:
    """The sum of one or more numbers."""
    return _grouped("add", terms)


def greatest(terms: Sequence[Operand]) -> Node:
    """The largest of one or more numbers."""
    return _grouped("greatest", terms)


def _grouped(op: str, terms: Sequence[Operand]) -> Node:
    if len(terms) > MAX_OPERANDS:
        return _grouped(op, [_grouped(op, terms[i : i + MAX_OPERANDS]) for i in range(0, len(terms), MAX_OPERANDS)])
    node = apply(op, *terms)
    return node if len(terms) > 1 else node.args[0]


def take(table: Any, place: Node) -> Node:
    """An entry of a table, counted from 0."""
    return apply("take", place, data=np.asarray(table))


def steps(number: Node, edges: Any) -> Node:
    """How many of the rising edges are below a number. For a missing one it is one more than the most."""
    return apply("steps", number, data=np.asarray(edges, float))


def lookup(text: Node, values: dict[str, int], default: float) -> Node:
    """The value of a text."""
    return apply("lookup", text, data=(values, default))


def find(number: Node, values: dict[float, int], default: Operand) -> Node:
    """The value of a number."""
    if not values:
        return total([default])
    keys = sorted(values)
    place = steps(number, keys[:-1])
    is_known = equal(take([*keys, keys[-1]], place), number)
    return where(is_known, take([*map(values.get, keys), 0], place), default)


def refusal(wrong: Node, reason: str) -> Node:
    """Zero, unless the row is one that `predict` refuses. Then SQL has NULL, and the others stop."""
    return apply("refusal", wrong, data=reason)


def in_order(outputs: Iterable[Node]) -> list[Node]:
    """Each node that the outputs need, after its operands."""
    found: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in found:
            for each in node.args:
                visit(each)
            found[node] = None

    for output in outputs:
        visit(output)
    return list(found)
