"""Columns and targets in standard units, from running moments that include the row at hand.

Zero and absence are one thing, so dense rows, sparse rows and dicts agree. A column is *common* while many rows have
it. Only then is it centred, which needs a visit in the rows that lack it. A common column is in a quarter of the
rows or more, so over a stream those visits are at most three for each entry.
"""

import math
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer, prefetch
from talweg.compiler.jit import formula, loop
from talweg.incremental.ensemble import foresee
from talweg.incremental.state import IDENTITY, LOG, LOGIT, LearnerState, SparseRows
from talweg.maths.elementary import Value, clip, maximum, minimum, sqrt, where

#: The share of the rows at which a column becomes common, and the share below which it stops.
JOIN, LEAVE = 0.5, 0.25
#: Zero is an ordinary value of a column up to this many standard deviations from its mean. By twice as many it is
#: read as missing, and stands for the mean.
ORDINARY = 3.0
#: A standardised value is cut off here, unless the model must be linear. Without a link a far value may well have a
#: far target, so there the cut moves out as the root of the number of rows.
REACH = 4.0
#: So many coefficients stay in the cache without being asked for.
CACHED = 4096


@formula
def updated(count: float, mean: float, squares: float, x: float, weight: float, rows: float) -> tuple[float, float]:
    """The mean and sum of squares with x as well, where `count` includes its weight.

    After the first `rows`, one value can do little more than double the sum, so a glitch does not spoil the scale.
    """
    deviation, share = x - mean, weight * (1 / count)
    growth = weight * deviation * deviation * (1 - share)
    if growth > squares and squares > 0 and (growth - squares) * rows * rows > 1e4 * squares:
        most = squares * (1 + 1e4 / (rows * rows))
        deviation, growth = deviation * math.sqrt(most / growth), most
    return mean + deviation * share, squares + growth


@formula
def units(count: Value, mean: Value, squares: Value, often: Value, linear: bool) -> tuple[Value, Value]:
    """How far the mean is taken to be from the value of an absent entry, and one over the scale."""
    variance = squares * (1 / count)
    gap = mean
    if not linear:
        gap = where(squares > 0, mean * clip(4 / 3 - mean * mean * count / (3 * ORDINARY**2 * squares), 0.0, 1.0), 0.0)
    square = variance + (1 - often) * gap * gap
    return gap, where(square > 0, 1 / sqrt(square), 0.0)


@loop
def _put(s: LearnerState, n: int, place: Any, value: float, inverse: float) -> int:
    if value == 0:
        return n
    pointer(s.places, n)[0] = place
    entry = pointer(s.inputs, 2 * n)
    entry[0], entry[1] = value, inverse
    return n + 1


@loop
def _entry(
    s: LearnerState, n: int, slot: int, x: float, often: float, centred: float, how: tuple[bool, bool, float]
) -> int:
    """List the inputs of a value that is present."""
    c, (learning, linear, reach) = s.columns[slot], how
    count = c.count + 1
    mean, squares = updated(count, c.mean, c.squares, x, 1.0, 0.0 if linear else count)
    if learning:
        c.count, c.mean, c.squares = count, mean, squares
    if centred == 1:
        inverse = math.sqrt(count / squares) if squares > 0 else 0.0
        return _put(s, n, 2 * np.int64(slot), clip((x - mean) * inverse, -reach, reach), inverse)
    gap, inverse = units(count, mean, squares, often, linear)
    if not centred and often >= JOIN and learning:
        h, centred = s.header[0], often
        s.commons[int(h.commons)], h.commons, c.common = slot, h.commons + 1, 2.0
        _recentre(s, slot, often * gap * inverse, often)
    n = _put(s, n, 2 * np.int64(slot), clip((x - mean + (1 - centred) * gap) * inverse, -reach, reach), inverse)
    return _put(s, n, 2 * np.int64(slot) + 1, 0.0 if linear else 1 - centred, 1.0)


@loop
def _by_peaks(s: LearnerState, n: int, slots: Any, values: Any, entries: range, learning: bool) -> int:
    for p in entries:
        x, slot = values[p], slots[p]
        if abs(x) > 0 and slot:
            c = s.columns[slot]
            peak = maximum(abs(x), c.mean)
            if learning:
                c.count, c.mean = c.count + 1, peak
            n = _put(s, n, 2 * np.int64(slot), x / peak, 1.0)
    return n


@loop
def gather(s: LearnerState, rows: SparseRows, i: int, learning: bool) -> int:
    """List row i's coordinates and their values, the intercept first, and return how many. Learning keeps moments."""
    h, slots, values = s.header[0], pointer(rows.slots, 0), pointer(rows.values, 0)
    n, linear, steps, width = _put(s, 0, 0, h.intercept, 0.0), h.linear > 0, h.steps, 2 * s.W.shape[1] * s.W.shape[2]
    per_row, adaptive = h.centring / (steps + 1), h.adaptive > 0
    reach = math.inf if linear else REACH + math.sqrt(steps + 1) if h.link == IDENTITY else REACH
    for p in range(rows.ends[i], rows.ends[i + 1] if s.W.size > CACHED else 0):
        prefetch(s.columns, slots[p])
        prefetch(s.W, slots[p] * width)
        foresee(s.memory, slots[p] * width)
    if h.peaks:
        return _by_peaks(s, n, slots, values, range(rows.ends[i], rows.ends[i + 1]), learning)
    for p in range(rows.ends[i], rows.ends[i + 1]):
        x, slot = values[p], slots[p]
        if not abs(x) > 0 or slot == 0:
            continue
        c, how = s.columns[slot], (learning, linear, reach)
        if not adaptive:
            n = _put(s, n, 2 * np.int64(slot), x, 1.0)
        elif not c.common:
            n = _entry(s, n, slot, x, minimum((c.count + 1) * per_row, 1.0), 0.0, how)
        elif c.count >= steps:
            n, c.common = _entry(s, n, slot, x, 1.0, 1.0, how), 2.0
        else:
            n, c.common = _entry(s, n, slot, x, (c.count + 1) * per_row, (c.count + 1) * per_row, how), 2.0
    kept = 0
    for q in range(int(h.commons)):
        slot = s.commons[q]
        c = s.columns[slot]
        absent, c.common = c.common == 1, 1.0
        if absent:
            often = minimum(c.count * per_row, 1.0)
            gap, inverse = units(c.count, c.mean, c.squares, often, linear)
            if often < LEAVE and learning:
                c.common = 0.0
                _recentre(s, slot, -often * gap * inverse, -often)
                continue
            n = _put(s, n, 2 * np.int64(slot), clip(-often * gap * inverse, -reach, reach), inverse)
            n = _put(s, n, 2 * np.int64(slot) + 1, 0.0 if linear else -often, 1.0)
        s.commons[kept], kept = slot, kept + 1
    h.commons = kept
    return n


@loop
def _recentre(s: LearnerState, slot: int, value: float, presence: float) -> None:
    """Keep the scores as they are when a slot's two inputs fall by these amounts."""
    width = s.W.shape[1] * s.W.shape[2]
    b, w = pointer(s.W, 0), pointer(s.W, 2 * np.int64(slot) * width)
    for q in range(width):
        b[q] += value * w[q] + presence * w[width + q]


@formula
def baseline(h: Any, counts: np.ndarray, k: int, scores: int) -> float:
    """The k-th score of the best constant model so far. The lanes learn what it leaves."""
    if not (h["adaptive"] and h["intercept"] and h["steps"]):
        return 0.0
    if h["link"] == IDENTITY:
        return h["mean"]
    if h["link"] == LOG:
        return math.log(h["mean"] if h["mean"] > 0 else 0.5 * h["weight"] / (h["exposure"] * h["steps"]))
    if h["link"] != LOGIT or h["shifted"]:
        return 0.0
    prior = h["weight"] / h["steps"]
    return math.log((counts[1] + prior) / (counts[0] + prior) if scores == 1 else (counts[k] + prior) / h["weight"])


@loop
def observe(s: LearnerState, y: float, weight: float, offset: float) -> tuple[float, float]:
    """Take a target into the moments. Returns the units of a score and of a slope, zero while nothing has varied."""
    h = s.header[0]
    h.steps, h.weight = h.steps + 1, h.weight + weight
    if h.link >= LOGIT:
        s.counts[int(y)] += weight
        return 1.0, 1.0
    boost = math.exp(clip(offset, -200.0, 200.0)) if h.link == LOG else 1.0
    y, h.exposure = y / boost if h.link == LOG else y - offset, h.exposure + weight * boost
    h.mean, h.squares = updated(h.exposure, h.mean, h.squares, y, weight * boost, 0.0 if h.linear else h.steps)
    if not h.adaptive:
        return 1.0, 1.0
    spread = math.sqrt(h.squares / h.exposure + (1 - h.intercept) * h.mean * h.mean)
    if h.link == IDENTITY:
        return spread, spread if h.degree or not spread else 1.0
    if not h.mean > 0:
        return 0.0, 0.0
    return 1.0, max(1.0, spread / h.mean) * (h.mean * h.exposure / h.weight) ** h.degree
