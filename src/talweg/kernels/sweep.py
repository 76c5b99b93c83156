"""An ordered sweep that applies an update rule a row or a batch at a time."""

import math
from typing import Any

import numpy as np

from talweg.blocks.access import add_row, column, row
from talweg.blocks.matrix import Csr
from talweg.compiler.intrinsics import load_each, pointer, prefetch, store_each
from talweg.compiler.jit import kernel, loop
from talweg.kernels.bounds import bounded, bounds_array
from talweg.kernels.feed import LIST_AHEAD, Feed, next_row, outputs, row_slopes
from talweg.kernels.sparse_step import add_to_kept
from talweg.maths.elementary import soft_threshold
from talweg.maths.methods.rule import Rule
from talweg.maths.methods.sgd import Plain
from talweg.maths.penalties.base import Penalty

#: Plain SGD folds its common scale into the coefficients below this, before float32 ones could overflow.
MIN_SCALE = 1e-6


class Sweeper:
    """A rule's coefficients and memory, carried from one run of rows to the next.

    A step is w ← soft(rule(w, g + l2·w), stride × l1), held within any bounds.

    On sparse rows it costs only their non-zeros: plain SGD
    defers the penalty exactly, and any other rule moves only the batch's own coordinates, charging each the
    penalty of all the steps since it last moved, but never so much that it would carry the coordinate past zero.
    """

    def __init__(self, rule: Rule, W: np.ndarray, penalty: Penalty, intercept: bool, batch: int) -> None:
        self.rule, self.penalty, self.intercept, self.batch = rule.simplest(), penalty, intercept, batch
        #: Plain SGD keeps them in the type of the rows, since float32 has twice the lanes.
        self.W = W.copy()
        self.state = tuple(np.zeros((self.rule.slots, *W.shape)))
        #: The step at which each column last moved.
        self.moved = np.zeros(W.shape[1])
        self.steps = 0
        self.bounds = bounds_array(penalty)
        #: Whether every column has the same penalty, so that plain SGD can apply it to all at once.
        self.uniform = self.bounds is None and np.ptp(penalty.l1[:-1]) == np.ptp(penalty.l2[:-1]) == 0
        # A stride that adapts also tames a large charge. One that is fixed needs a limit on rate × charge.
        first, later = (self.rule.stride((np.float64(size),) * self.rule.slots, 1.0, 1.0) for size in (1, 4))
        self.max_l2_step = 1 / float(first) if first == later else math.inf

    def run(self, rows: Feed, rates: np.ndarray) -> None:
        """Take a step for each batch of these rows, each at its own rate."""
        X, l1, l2 = rows.X, self.penalty.l1, self.penalty.l2
        # The common scale of `_scaled_steps` must stay positive.
        if isinstance(self.rule, Plain) and self.uniform and self.batch == 1 and rates.max() * l2[0] < 0.5:
            W = self.W = self.W.astype((X.data if isinstance(X, Csr) else X).dtype, copy=False)
            paid = np.zeros(W.shape[1]) if l1[0] else None
            flat, kept = (W[0], np.empty_like(W[0])) if len(W) == 1 else (W, None)
            _scaled_steps(X, rows, rates, l1[0], l2[0], self.intercept, flat, paid, kept)
        else:
            W = self.W = self.W.astype(float, copy=False)
            lazy = isinstance(X, Csr) and not isinstance(self.rule, Plain)
            scratch = np.zeros(W.shape), np.empty(W.shape[1] + 1, np.intp)
            settings = self.rule.twin(), self.steps, self.batch, self.intercept, lazy, self.max_l2_step
            _rule_steps(X, rows, rates, l1, l2, self.bounds, *settings, W, self.state, self.moved, *scratch)
        self.steps += len(rates)


@kernel
def _scaled_steps(
    X: Any, rows: Feed, rates: np.ndarray, l1: float, l2: float, intercept: bool, W: np.ndarray, paid: Any, kept: Any
) -> None:
    """Plain SGD with w = scale × W, so that L2 shrinks one number. Thresholds add up, so L1 is `paid` on use."""
    K, p, done = outputs(W), W.shape[-1], 0
    while done < len(rates):
        scale, owed = 1.0, 0.0
        while done < len(rates) and scale > MIN_SCALE:
            i, rate = next_row(X, rows, done), pointer(rates, done)[0]
            if paid is not None:
                _, columns, count = row(X, i)
                for q in range(count):
                    _pay(W, paid, column(columns, q), owed)
            before, scale = scale, scale * (1 - rate * l2)
            stretched = rate / scale
            prefetch(rates, done + LIST_AHEAD)
            slope = row_slopes(X, rows, done, i, W, before, kept)
            for k in range(K):
                w = pointer(W, k * p)
                add_to_kept(X, i, -stretched * slope[k], w, kept)
                if intercept:
                    w[p - 1] -= rate * slope[k]
            owed, done = owed + stretched * l1, done + 1
        for j in range(p - 1):
            if paid is not None:
                _pay(W, paid, j, owed)
                paid[j] = 0.0
            for k in range(K):
                pointer(W, k * p)[j] *= scale


@loop
def _pay(W: np.ndarray, paid: np.ndarray, j: int, owed: float) -> None:
    settled = pointer(paid, j)
    for k in range(outputs(W)):
        w = pointer(W, k * W.shape[-1] + j)
        w[0] = soft_threshold(w[0], owed - settled[0])
    settled[0] = owed


@loop
def _step(rule: Any, w: float, state: Any, at: int, g: float, l1: float, l2: float, rate: float, k: float) -> float:
    """The coefficient after a step. The rule's state for it, at the flat index `at`, is updated."""
    new, memory = rule.step(w, g + l2 * w, load_each(state, at), rate, k)
    store_each(state, at, memory)
    return soft_threshold(new, l1 * rule.stride(memory, rate, k))


@kernel
def _rule_steps(
    X: Any,
    rows: Feed,
    rates: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    bounds: Any,
    rule: Any,
    done: int,
    batch: int,
    intercept: bool,
    lazy: bool,
    max_l2_step: float,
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
        most = max_l2_step / rate
        for r in range(first, stop):
            i = next_row(X, rows, r)
            slope = row_slopes(X, rows, r, i, W, 1.0, None)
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
            w, g = pointer(W, k * p), pointer(G, k * p)
            for q in range(length):
                j = listed[q]
                waited = number + 1 + last[j]
                charge = max(a2[j], min(waited * a2[j], most))
                moved_to = _step(rule, w[j], state, k * p + j, g[j], waited * a1[j], charge, rate, number)
                w[j] = bounded(moved_to, bounds, j)
                g[j] = 0.0
            for j in range(p - 1 if lazy else 0, p - 1 + intercept):
                w[j] = bounded(_step(rule, w[j], state, k * p + j, g[j], a1[j], a2[j], rate, number), bounds, j)
                g[j] = 0.0
        for q in range(length):
            last[listed[q]] = number
