"""Features and targets in standard units, from running moments that include the row at hand.

Zero and absence are one thing, so dense rows, sparse rows and dicts agree. A feature is centred only while many rows
have it, because centring needs a visit in the rows that lack it. A centred feature is in a quarter of the rows or
more, so over a stream those visits are at most three for each entry.
"""

import math
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer, prefetch_far
from talweg.compiler.jit import formula, loop
from talweg.incremental.ensemble import WIDTH, learner_count, load_vector, store
from talweg.incremental.state import IDENTITY, LOG, LOGIT, STAGED_ENTRIES, STAGED_FIELDS, LearnerState, SparseRows
from talweg.maths.elementary import Value, clip, maximum, minimum, sqrt, where

#: The density at which a feature starts to be centred, and that below which it stops. They lie apart so that a
#: feature near either does not switch to and fro.
START_CENTRING, STOP_CENTRING = 0.5, 0.25
#: The values of a column's field `centred`. The last marks a centred feature that the row at hand has.
UNCENTRED, CENTRED, PRESENT = 0.0, 1.0, 2.0
#: The rows of `LearnerState.staged`. VALUE is first an entry's deviation from the mean, and then its input.
COUNT, MEAN, SQUARES, DENSITY, PRESENCE, VALUE, INVERSE_SCALE = range(STAGED_FIELDS)
#: Fewer entries are scaled one by one, since a vector has to wait until all of its numbers have been written.
MIN_STAGED = 16
#: Zero is an ordinary value of a feature up to this many standard deviations from its mean. By twice as many it is
#: read as missing, and stands for the mean.
ORDINARY_ZERO = 3.0
#: A standardised value is clipped here, unless the model must be linear. Without a link a far value may well have a
#: far target, so there the limit moves out as the root of the number of rows.
MAX_STANDARD_VALUE = 4.0
#: So many coefficients stay in the second level of the cache, with their rule's state, without being prefetched.
CACHED_COEFFICIENTS = 2**15
#: How many entries ahead a feature's state is fetched. So many take longer than a read from main memory does.
PREFETCH_DISTANCE = 40
#: And how many ahead the rows themselves are, which is sixteen cache lines of values.
STREAM_DISTANCE = 128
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
    pointer(s.inputs, n)[0] = value
    pointer(s.inverse_scales, n)[0] = inverse_scale
    return n + 1


@loop
def _staged(s: LearnerState, field: int) -> Any:
    return pointer(s.staged, field * STAGED_ENTRIES)


@loop
def _append_present(
    s: LearnerState,
    n: int,
    rows: SparseRows,
    start: int,
    stop: int,
    fetched: int,
    per_row: float,
    learning: bool,
    linear: bool,
    limit: float,
) -> int:
    """Take some entries into their features' moments, and add their inputs. Many are staged, and scaled together."""
    h = s.header[0]
    steps = h.steps
    slots, values = pointer(rows.slots, 0), pointer(rows.values, 0)
    m = 0
    for p in range(start, stop):
        _prefetch_ahead(s, rows, p, fetched, True)
        x, slot = values[p], slots[p]
        if not abs(x) > 0 or slot == 0:
            continue
        column = s.columns[slot]
        count = column.count + 1
        mean, squares = welford_update(count, column.mean, column.squares, x, 1.0, 0.0 if linear else count)
        if learning:
            column.count, column.mean, column.squares = count, mean, squares
        density = minimum(count * per_row, 1.0)
        presence = 1.0
        if column.centred:
            column.centred = PRESENT
            if count > steps:  # every row has had it, so it needs no indicator
                density = 1.0
            presence = 1 - density
        elif density >= START_CENTRING and learning:
            s.centred_slots[int(h.n_centred)] = slot
            h.n_centred += 1
            column.centred = PRESENT
            gap, inverse = feature_scale(count, mean, squares, density, linear)
            _shift_intercept(s, slot, density * gap * inverse, density)
            presence = 1 - density
        if stop - start < MIN_STAGED:
            coordinate = 2 * np.int64(slot)
            if presence == 0:  # what `feature_scale` comes to then, with fewer quotients
                inverse = math.sqrt(count / squares) if squares > 0 else 0.0
                n = _append(s, n, coordinate, clip((x - mean) * inverse, -limit, limit), inverse)
            else:
                gap, inverse = feature_scale(count, mean, squares, density, linear)
                n = _append(s, n, coordinate, clip((x - mean + presence * gap) * inverse, -limit, limit), inverse)
            n = _append(s, n, coordinate + 1, 0.0 if linear else presence, 1.0)
            continue
        pointer(s.staged_slots, 0)[m] = slot
        _staged(s, COUNT)[m] = count
        _staged(s, MEAN)[m] = mean
        _staged(s, SQUARES)[m] = squares
        _staged(s, DENSITY)[m] = density
        _staged(s, PRESENCE)[m] = presence
        _staged(s, VALUE)[m] = x - mean
        m += 1
    return _append_staged(s, n, m, linear, limit)


@loop
def _append_staged(s: LearnerState, n: int, count: int, linear: bool, limit: float) -> int:
    """Scale the staged entries a vector at a time, since roots and quotients are slow, and add their inputs."""
    for v in range((count + WIDTH - 1) // WIDTH):
        gap, inverse = feature_scale(
            load_vector(_staged(s, COUNT), v),
            load_vector(_staged(s, MEAN), v),
            load_vector(_staged(s, SQUARES), v),
            load_vector(_staged(s, DENSITY), v),
            linear,
        )
        value = (load_vector(_staged(s, VALUE), v) + load_vector(_staged(s, PRESENCE), v) * gap) * inverse
        store(_staged(s, VALUE), v, clip(value, -limit, limit))
        store(_staged(s, INVERSE_SCALE), v, inverse)
    slots, values, presences = pointer(s.staged_slots, 0), _staged(s, VALUE), _staged(s, PRESENCE)
    zeros = 0
    for m in range(count):
        zeros += (values[m] == 0) | (presences[m] == 0)
    if not (zeros or linear):  # the usual case, in loops that vectorise
        coordinates, inputs, scales = pointer(s.coordinates, n), pointer(s.inputs, n), pointer(s.inverse_scales, n)
        for m in range(count):
            coordinates[2 * m], coordinates[2 * m + 1] = 2 * np.int64(slots[m]), 2 * np.int64(slots[m]) + 1
        for m in range(count):
            inputs[2 * m], inputs[2 * m + 1] = values[m], presences[m]
        for m in range(count):
            scales[2 * m], scales[2 * m + 1] = _staged(s, INVERSE_SCALE)[m], 1.0
        return n + 2 * count
    for m in range(count):
        coordinate = 2 * np.int64(slots[m])
        n = _append(s, n, coordinate, values[m], _staged(s, INVERSE_SCALE)[m])
        if not linear:
            n = _append(s, n, coordinate + 1, presences[m], 1.0)
    return n


@loop
def _prefetch_ahead(s: LearnerState, rows: SparseRows, p: int, fetched: int, with_presence: bool) -> None:
    """Ask for the moments and coefficients of a later entry, which may be in a later row."""
    if s.coef.size > CACHED_COEFFICIENTS:
        prefetch_far(rows.values, p + STREAM_DISTANCE)
        prefetch_far(rows.slots, p + 2 * STREAM_DISTANCE)
        slot = np.int64(pointer(rows.slots, 0)[min(p + PREFETCH_DISTANCE, len(rows.slots) - 1)])
        width = s.coef.shape[1] * s.coef.shape[2]
        prefetch_far(s.columns, slot)
        if with_presence:
            prefetch_far(s.columns, slot + 1)  # the later fields may reach into the next cache line
        if p + PREFETCH_DISTANCE >= fetched:
            prefetch_far(s.coef, 2 * slot * width)
            if with_presence:
                prefetch_far(s.coef, (2 * slot + 1) * width)


@loop
def step_prefetches(s: LearnerState, rule: Any, rows: SparseRows, i: int, count: int) -> tuple[int, int]:
    """The range of entries whose coefficients the step on row i prefetches: a pack with each of its `count` inputs.

    The step is all arithmetic, so memory is idle then, whereas the prefetches in `standardise_row` wait for each other.
    """
    start = rows.ends[i + 1] + PREFETCH_DISTANCE
    pays = learner_count(rule) > 1 and s.coef.size > CACHED_COEFFICIENTS
    return start, start + count // 2 if pays and start + count <= len(rows.slots) else start


@loop
def _append_uncentred(s: LearnerState, n: int, rows: SparseRows, i: int, max_abs: bool, learning: bool) -> int:
    """Add each value as it is, or with `max_abs` divided by the largest size that its feature has had."""
    slots, values = pointer(rows.slots, 0), pointer(rows.values, 0)
    for p in range(rows.ends[i], rows.ends[i + 1]):
        _prefetch_ahead(s, rows, p, 0, False)
        x, slot = values[p], slots[p]
        if abs(x) > 0 and slot:
            if max_abs:
                column = s.columns[slot]
                largest = maximum(abs(x), column.mean)
                if learning:
                    column.count += 1
                    column.mean = largest
                x /= largest
            n = _append(s, n, 2 * np.int64(slot), x, 1.0)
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
def standardise_row(s: LearnerState, rows: SparseRows, i: int, learning: bool, fetched: int) -> int:
    """List row i's coordinates and their values, the intercept first, and return how many. Learning keeps moments.

    The coefficients of the entries before `fetched` have been prefetched.
    """
    h = s.header[0]
    n = _append(s, 0, 0, h.intercept, 0.0)
    prefetch_far(rows.responses, i * rows.responses.shape[1] + STREAM_DISTANCE)
    linear = h.linear > 0
    steps = h.steps
    per_row = h.centring / (steps + 1)  # turns a count into a density, which without centring is taken as zero
    if linear:
        limit = math.inf
    elif h.link == IDENTITY:
        limit = MAX_STANDARD_VALUE + math.sqrt(steps + 1)
    else:
        limit = MAX_STANDARD_VALUE
    if h.max_abs or not h.adaptive:
        return _append_uncentred(s, n, rows, i, h.max_abs > 0, learning)
    end = rows.ends[i + 1]
    for start in range(rows.ends[i], end, STAGED_ENTRIES):
        stop = min(start + STAGED_ENTRIES, end)
        n = _append_present(s, n, rows, start, stop, fetched, per_row, learning, linear, limit)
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
    if h.exposure == weight and h.steps == 1:  # a rounding error here would pass for the target's scale
        h.mean, h.squares = y, 0.0
    if not h.adaptive:
        return 1.0, 1.0
    spread = math.sqrt(h.squares / h.exposure + (1 - h.intercept) * h.mean * h.mean)
    if h.link == IDENTITY:
        return spread, spread if h.slope_power or not spread else 1.0
    if not h.mean > 0:
        return 0.0, 0.0
    return 1.0, max(1.0, spread / h.mean) * mean_target(h) ** h.slope_power
