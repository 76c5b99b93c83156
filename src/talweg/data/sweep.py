"""An ordered sweep that applies an update rule a row or a batch at a time."""

from typing import Any, NamedTuple

import numpy as np

from talweg.compiler.intrinsics import call, load_each, pointer, prefetch, store_each
from talweg.compiler.jit import kernel, loop
from talweg.data import callbacks
from talweg.data.access import add_row, column, dot, prefetch_extent, prefetch_row, row
from talweg.data.blocks import Block
from talweg.data.matrix import Csr
from talweg.maths.elementary import soft_threshold
from talweg.maths.loss import Loss
from talweg.maths.methods.rule import Rule
from talweg.maths.methods.sgd import Plain
from talweg.maths.penalty import Penalty

#: Rows are asked for this many steps before they are needed.
AHEAD = 4


class Feed(NamedTuple):
    """Rows in the order to visit them, and the loss to put them to."""

    order: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray
    #: The factor that gives weights a mean of one, or zero if they are all the same.
    boost: float
    loss: int
    settings: np.ndarray
    #: Room for a row's scores, its slopes, and what the loss needs besides.
    scratch: np.ndarray


def feed(block: Block, order: np.ndarray, loss: Loss, boost: float) -> Feed:
    return Feed(
        order,
        block.y,
        block.weight,
        block.offset,
        boost,
        *callbacks.slopes(loss),
        np.empty(3 * loss.outputs + 1),
    )


@loop
def next_row(X: Any, rows: Feed, r: int) -> int:
    """The r-th row's number. It also sends for the rows to come, which shuffling hides from the processor."""
    order, last = pointer(rows.order, 0), len(rows.order) - 1
    soon = order[min(r + AHEAD, last)]
    prefetch_extent(X, order[min(r + 2 * AHEAD, last)])
    prefetch_row(X, soon)
    prefetch(rows.y, soon)
    if rows.boost:
        prefetch(rows.weight, soon)
    return order[r]


@loop
def row_slopes(X: Any, rows: Feed, i: int, W: np.ndarray, scale: float) -> Any:
    """A pointer to row i's weighted slopes, where the coefficients are scale × W and the intercept is as kept."""
    K, p = W.shape
    z, slope = pointer(rows.scratch, 0), pointer(rows.scratch, K)
    for k in range(K):
        w = pointer(W, k * p)
        z[k] = scale * dot(X, i, w) + w[p - 1] + (pointer(rows.offset, i * K)[k] if len(rows.offset) else 0.0)
    call(rows.loss, (pointer(rows.settings, 0), pointer(rows.y, i), z, slope))
    if rows.boost:
        s = rows.boost * pointer(rows.weight, i)[0]
        for k in range(K):
            slope[k] = s * slope[k] if s > 0 else 0.0
    return slope


class Sweeper:
    """A rule's coefficients and memory, carried from one run of rows to the next.

    A step is w ← soft(rule(w, g + l2·w), stride × l1). On sparse rows it costs only their non-zeros: plain SGD
    defers the penalty exactly, and any other rule moves only the batch's own coordinates, charging each the
    penalty of all the steps since it last moved.
    """

    def __init__(self, rule: Rule, W: np.ndarray, penalty: Penalty, intercept: bool, batch: int) -> None:
        self.rule, self.penalty, self.intercept, self.batch = rule.simplest(), penalty, intercept, batch
        self.W = W.copy()
        self.state = tuple(np.zeros((self.rule.slots, *W.shape)))
        #: The step at which each column last moved.
        self.moved = np.zeros(W.shape[1])
        self.steps = 0
        self.even = all(np.ptp(each[:-1]) == 0 for each in penalty)

    def run(self, block: Block, rows: Feed, rates: np.ndarray) -> None:
        """Take a step for each batch of these rows, each at its own rate."""
        X, W, (l1, l2) = block.X, self.W, self.penalty
        if isinstance(self.rule, Plain) and self.even and self.batch == 1 and rates.max() * l2[0] < 0.5:
            _scaled_steps(X, rows, rates, l1[0], l2[0], self.intercept, W, np.zeros(W.shape[1]))
        else:
            lazy = isinstance(X, Csr) and not isinstance(self.rule, Plain)
            scratch = np.zeros(W.shape), np.empty(W.shape[1] + 1, np.intp)
            settings = self.rule.twin(), self.steps, self.batch, self.intercept, lazy
            _rule_steps(X, rows, rates, l1, l2, *settings, W, self.state, self.moved, *scratch)
        self.steps += len(rates)


@kernel
def _scaled_steps(
    X: Any,
    rows: Feed,
    rates: np.ndarray,
    l1: float,
    l2: float,
    intercept: bool,
    W: np.ndarray,
    paid: np.ndarray,
) -> None:
    """Plain SGD with w = scale × W, so that L2 shrinks one number. Thresholds add up, so L1 is paid on use."""
    (K, p), settled = W.shape, pointer(paid, 0)
    scale, owed = 1.0, 0.0
    for r in range(len(rates)):
        i, rate = next_row(X, rows, r), pointer(rates, r)[0]
        if l1 > 0:
            _, columns, count = row(X, i)
            for k in range(K):
                w = pointer(W, k * p)
                for q in range(count):
                    j = column(columns, q)
                    w[j] = soft_threshold(w[j], owed - settled[j])
            for q in range(count):
                settled[column(columns, q)] = owed
        slope = row_slopes(X, rows, i, W, scale)
        scale *= 1 - rate * l2
        stretched = rate / scale
        owed += stretched * l1
        for k in range(K):
            w = pointer(W, k * p)
            add_row(X, i, -stretched * slope[k], w)
            w[p - 1] -= rate * slope[k] * intercept
        if scale < 1e-6 or r == len(rates) - 1:
            for k in range(K):
                w = pointer(W, k * p)
                for j in range(p - 1):
                    w[j] = scale * soft_threshold(w[j], owed - settled[j])
            for j in range(p - 1):
                settled[j] = 0.0
            scale, owed = 1.0, 0.0


@loop
def _move(rule: Any, W: np.ndarray, state: Any, at: int, g: float, l1: float, l2: float, rate: float, k: float) -> None:
    w = pointer(W, at)
    new, memory = rule.step(w[0], g + l2 * w[0], load_each(state, at), rate, k)
    w[0] = soft_threshold(new, l1 * rule.stride(memory, rate, k))
    store_each(state, at, memory)


@kernel
def _rule_steps(
    X: Any,
    rows: Feed,
    rates: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    rule: Any,
    done: int,
    batch: int,
    intercept: bool,
    lazy: bool,
    W: np.ndarray,
    state: Any,
    moved: np.ndarray,
    G: np.ndarray,
    touched: np.ndarray,
) -> None:
    (K, p), last, listed = W.shape, pointer(moved, 0), pointer(touched, 0)
    a1, a2 = pointer(l1, 0), pointer(l2, 0)
    for step in range(len(rates)):
        first, stop = step * batch, min((step + 1) * batch, len(rows.order))
        number, rate, length = float(done + step + 1), rates[step], 0
        for r in range(first, stop):
            i = next_row(X, rows, r)
            slope = row_slopes(X, rows, i, W, 1.0)
            for k in range(K):
                add_row(X, i, slope[k] / (stop - first), pointer(G, k * p))
                pointer(G, k * p)[p - 1] += slope[k] / (stop - first)
            _, columns, count = row(X, i)
            for q in range(count if lazy else 0):  # a listed column is marked by the sign of its entry
                j = column(columns, q)
                listed[length] = j
                length += last[j] >= 0
                last[j] = min(last[j], -1 - last[j])
        for k in range(K):
            g = pointer(G, k * p)
            for q in range(length):
                j = listed[q]
                waited = number + 1 + last[j]
                _move(rule, W, state, k * p + j, g[j], waited * a1[j], waited * a2[j], rate, number)
                g[j] = 0.0
            for j in range(p - 1 if lazy else 0, p - 1 + intercept):
                _move(rule, W, state, k * p + j, g[j], a1[j], a2[j], rate, number)
                g[j] = 0.0
        for q in range(length):
            last[listed[q]] = number
