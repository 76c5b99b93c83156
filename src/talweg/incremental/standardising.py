"""Features and targets in standard units, from running moments that include the row at hand.

Zero and absence are one thing, so dense rows, sparse rows and dicts agree. A feature is centred only while many rows
have it, because centring needs a visit in the rows that lack it. A centred feature is in a quarter of the rows or
more, so over a stream those visits are at most three for each entry.
"""

import math
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer, prefetch
from talweg.compiler.jit import formula, loop
from talweg.incremental.ensemble import prefetch_state
from talweg.incremental.state import IDENTITY, LOG, LOGIT, LearnerState, SparseRows
from talweg.maths.elementary import Value, clip, maximum, minimum, sqrt, where

#: The density at which a feature starts to be centred, and that below which it stops. They lie apart so that a
#: feature near either does not switch to and fro.
START_CENTRING, STOP_CENTRING = 0.5, 0.25
#: The values of a column's field `centred`. The last marks a centred feature that the row at hand has.
UNCENTRED, CENTRED, PRESENT = 0.0, 1.0, 2.0
#: Zero is an ordinary value of a feature up to this many standard deviations from its mean. By twice as many it is
#: read as missing, and stands for the mean.
ORDINARY_ZERO = 3.0
#: A standardised value is clipped here, unless the model must be linear. Without a link a far value may well have a
#: far target, so there the limit moves out as the root of the number of rows.
MAX_STANDARD_VALUE = 4.0
#: So many coefficients stay in the cache without being prefetched.
CACHED_COEFFICIENTS = 4096
#: Until about this many rows, a value far beyond the others is more likely the true scale than a glitch.
WARM_UP_ROWS = 100.0
#: The exponential of a log-link offset or score this large can still be squared and summed.
MAX_LOG = 200.0
#: Until a target above zero has come, the rate is taken as if this much of an event had been seen (Jeffreys' prior).
PRIOR_EVENTS = 0.5


@formula
def welford_update(
    count: float, mean: float, squares: float, x: float, weight: float, rows: float
) -> tuple[float, float]:
    """The mean and sum of squares with x as well, where `count` includes its weight.

    Once `rows` is past the warm-up, one value can do little more than double the sum, so a glitch does not spoil the
    scale. With `rows` zero there is no such limit.
    """
    deviation = x - mean
    share = weight * (1 / count)
    growth = weight * deviation * deviation * (1 - share)
    if growth > squares and squares > 0 and (growth - squares) * rows * rows > WARM_UP_ROWS**2 * squares:
        limit = squares * (1 + WARM_UP_ROWS**2 / (rows * rows))
        deviation *= math.sqrt(limit / growth)
        growth = limit
    return mean + deviation * share, squares + growth


@formula
def feature_scale(count: Value, mean: Value, squares: Value, density: Value, linear: bool) -> tuple[Value, Value]:
    """How far the mean is taken to be from the value of an absent entry, and one over the standard deviation."""
    variance = squares * (1 / count)
    gap = mean
    if not linear:
        # This falls from one to zero as the mean goes from ORDINARY_ZERO deviations to twice as many.
        ordinary = clip(4 / 3 - mean * mean * count / (3 * ORDINARY_ZERO**2 * squares), 0.0, 1.0)
        gap = where(squares > 0, mean * ordinary, 0.0)
    square = variance + (1 - density) * gap * gap
    return gap, where(square > 0, 1 / sqrt(square), 0.0)


@loop
def _append(s: LearnerState, n: int, coordinate: Any, value: float, inverse_scale: float) -> int:
    """Add an input to the `n` that the row has so far, unless it is zero. Returns their new number."""
    if value == 0:
        return n
    pointer(s.coordinates, n)[0] = coordinate
    entry = pointer(s.inputs, 2 * n)
    entry[0] = value
    entry[1] = inverse_scale
    return n + 1


@loop
def _append_standardised(
    s: LearnerState,
    n: int,
    slot: int,
    x: float,
    density: float,
    centre: float,
    learning: bool,
    linear: bool,
    limit: float,
) -> int:
    """Add the inputs of a value that is present. `centre` is the density for a centred feature, and otherwise zero."""
    column = s.columns[slot]
    coordinate = 2 * np.int64(slot)
    count = column.count + 1
    mean, squares = welford_update(count, column.mean, column.squares, x, 1.0, 0.0 if linear else count)
    if learning:
        column.count, column.mean, column.squares = count, mean, squares
    if centre == 1:  # every row has had it, so it needs no indicator
        inverse = math.sqrt(count / squares) if squares > 0 else 0.0
        return _append(s, n, coordinate, clip((x - mean) * inverse, -limit, limit), inverse)
    gap, inverse = feature_scale(count, mean, squares, density, linear)
    if not centre and density >= START_CENTRING and learning:
        h = s.header[0]
        s.centred_slots[int(h.n_centred)] = slot
        h.n_centred += 1
        column.centred = PRESENT
        centre = density
        _shift_intercept(s, slot, density * gap * inverse, density)
    n = _append(s, n, coordinate, clip((x - mean + (1 - centre) * gap) * inverse, -limit, limit), inverse)
    return _append(s, n, coordinate + 1, 0.0 if linear else 1 - centre, 1.0)


@loop
def _append_max_abs(s: LearnerState, n: int, slots: Any, values: Any, entries: range, learning: bool) -> int:
    """Add each value, divided by the largest size that its feature has had."""
    for p in entries:
        x, slot = values[p], slots[p]
        if abs(x) > 0 and slot:
            column = s.columns[slot]
            largest = maximum(abs(x), column.mean)
            if learning:
                column.count += 1
                column.mean = largest
            n = _append(s, n, 2 * np.int64(slot), x / largest, 1.0)
    return n


@loop
def _append_absent(s: LearnerState, n: int, per_row: float, learning: bool, linear: bool, limit: float) -> int:
    """Add the inputs of the centred features that the row lacks, and stop centring those that have grown rare."""
    h = s.header[0]
    kept = 0
    for q in range(int(h.n_centred)):
        slot = s.centred_slots[q]
        column = s.columns[slot]
        absent = column.centred == CENTRED
        column.centred = CENTRED
        if absent:
            density = minimum(column.count * per_row, 1.0)
            gap, inverse = feature_scale(column.count, column.mean, column.squares, density, linear)
            if density < STOP_CENTRING and learning:
                column.centred = UNCENTRED
                _shift_intercept(s, slot, -density * gap * inverse, -density)
                continue
            n = _append(s, n, 2 * np.int64(slot), clip(-density * gap * inverse, -limit, limit), inverse)
            n = _append(s, n, 2 * np.int64(slot) + 1, 0.0 if linear else -density, 1.0)
        s.centred_slots[kept] = slot
        kept += 1
    h.n_centred = kept
    return n


@loop
def standardise_row(s: LearnerState, rows: SparseRows, i: int, learning: bool) -> int:
    """List row i's coordinates and their values, the intercept first, and return how many. Learning keeps moments."""
    h = s.header[0]
    slots, values = pointer(rows.slots, 0), pointer(rows.values, 0)
    n = _append(s, 0, 0, h.intercept, 0.0)
    linear, adaptive = h.linear > 0, h.adaptive > 0
    steps = h.steps
    per_row = h.centring / (steps + 1)  # turns a count into a density, which without centring is taken as zero
    if linear:
        limit = math.inf
    elif h.link == IDENTITY:
        limit = MAX_STANDARD_VALUE + math.sqrt(steps + 1)
    else:
        limit = MAX_STANDARD_VALUE
    if s.coef.size > CACHED_COEFFICIENTS:
        per_slot = 2 * s.coef.shape[1] * s.coef.shape[2]
        for p in range(rows.ends[i], rows.ends[i + 1]):
            prefetch(s.columns, slots[p])
            prefetch(s.coef, slots[p] * per_slot)
            prefetch_state(s.rule_state, slots[p] * per_slot)
    if h.max_abs:
        return _append_max_abs(s, n, slots, values, range(rows.ends[i], rows.ends[i + 1]), learning)
    for p in range(rows.ends[i], rows.ends[i + 1]):
        x, slot = values[p], slots[p]
        if not abs(x) > 0 or slot == 0:
            continue
        column = s.columns[slot]
        # Each call is inlined with its own constants, so a dense feature pays for none of the other cases.
        if not adaptive:
            n = _append(s, n, 2 * np.int64(slot), x, 1.0)
        elif not column.centred:
            density = minimum((column.count + 1) * per_row, 1.0)
            n = _append_standardised(s, n, slot, x, density, 0.0, learning, linear, limit)
        elif column.count >= steps:
            n = _append_standardised(s, n, slot, x, 1.0, 1.0, learning, linear, limit)
            column.centred = PRESENT
        else:
            density = (column.count + 1) * per_row
            n = _append_standardised(s, n, slot, x, density, density, learning, linear, limit)
            column.centred = PRESENT
    return _append_absent(s, n, per_row, learning, linear, limit)


@loop
def _shift_intercept(s: LearnerState, slot: int, value: float, presence: float) -> None:
    """Keep the scores as they are when a slot's two inputs fall by these amounts."""
    width = s.coef.shape[1] * s.coef.shape[2]
    intercept = pointer(s.coef, 0)
    w = pointer(s.coef, 2 * np.int64(slot) * width)
    for q in range(width):
        intercept[q] += value * w[q] + presence * w[width + q]


@formula
def baseline(h: Any, class_totals: np.ndarray, k: int, outputs: int) -> float:
    """The k-th score of the constant model that predicts the mean so far. The base learners fit what it leaves.

    It depends only on the link. Where another constant is better, their intercepts learn the difference.
    """
    if not (h["adaptive"] and h["intercept"] and h["steps"]):
        return 0.0
    if h["link"] == IDENTITY:
        return h["mean"]
    if h["link"] == LOG:
        return math.log(h["mean"] if h["mean"] > 0 else PRIOR_EVENTS * h["weight"] / (h["exposure"] * h["steps"]))
    if h["link"] != LOGIT or h["shifted"]:
        return 0.0
    prior = h["weight"] / h["steps"]  # one average row more of each class, as in Laplace's rule
    if outputs == 1:
        return math.log((class_totals[1] + prior) / (class_totals[0] + prior))
    return math.log((class_totals[k] + prior) / h["weight"])


@formula
def mean_target(h: Any) -> float:
    """Under a log link, the mean of the targets themselves, where the header's is per unit of exposure."""
    return h["mean"] * h["exposure"] / h["weight"]


@loop
def observe_target(s: LearnerState, y: float, weight: float, offset: float) -> tuple[float, float]:
    """Take a target into the moments. Returns the scales of a score and of a slope, zero while nothing has varied.

    Under a log link the slope is (1 − y/μ) times the expected curvature at μ, so its scale is that curvature times the
    target's coefficient of variation. For a variance in proportion to μᵖ the curvature is μ²⁻ᵖ. For any other loss
    `slope_power` is zero, and the caller multiplies by the curvature.
    """
    h = s.header[0]
    h.steps += 1
    h.weight += weight
    if h.link >= LOGIT:
        s.class_totals[int(y)] += weight
        return 1.0, 1.0
    if h.link == LOG:
        exposure = math.exp(clip(offset, -MAX_LOG, MAX_LOG))
        y /= exposure
        weight *= exposure
    else:
        y -= offset
    h.exposure += weight
    h.mean, h.squares = welford_update(h.exposure, h.mean, h.squares, y, weight, 0.0 if h.linear else h.steps)
    if h.steps == 1:  # some weights would leave a rounding error here, which would pass for the target's scale
        h.mean, h.squares = y, 0.0
    if not h.adaptive:
        return 1.0, 1.0
    spread = math.sqrt(h.squares / h.exposure + (1 - h.intercept) * h.mean * h.mean)
    if h.link == IDENTITY:
        return spread, spread if h.slope_power or not spread else 1.0
    if not h.mean > 0:
        return 0.0, 0.0
    return 1.0, max(1.0, spread / h.mean) * mean_target(h) ** h.slope_power
