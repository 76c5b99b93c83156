"""The one kernel that predicts rows and learns from them, so that every way of feeding it gives the same bits.

Throughout, K is the number of scores of a row, and M the number of base learners.
"""

import math
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import advanced, call, float_to_bits, load_each, pointer, prefetch_far
from talweg.compiler.jit import compiled_as, kernel, loop
from talweg.incremental.ensemble import (
    learner_count,
    load,
    load_state,
    prefetch_state,
    store,
    store_state,
    total,
)
from talweg.incremental.mixing import update_mixture
from talweg.incremental.pending import IN_ORDER_KEY, disregard_pending, pop_pending, push_pending
from talweg.incremental.standardising import (
    MAX_LOG,
    baseline,
    mean_target,
    observe_target,
    standardise_row,
    step_prefetches,
)
from talweg.incremental.state import (
    FORGETTING,
    IDENTITY,
    LOG,
    LOGIT,
    MADE_AT,
    MIXED,
    OFFSETS,
    RATE,
    ROW_WEIGHT,
    TARGET,
    WEIGHT,
    LearnerState,
    SparseRows,
    score_count,
)
from talweg.inputs import LARGEST
from talweg.maths.elementary import clip, soft_threshold
from talweg.maths.methods.averaged import Averaged

#: Why the kernel returned.
DONE, NEW_CLASS, DIVERGED, TOO_LARGE = range(4)
#: What to do with a row, as flags. KEEP makes its prediction pending.
PREDICT, KEEP, LEARN = 1, 2, 4
#: The parts of `LearnerState.scratch`, each with room for a prediction record. ITERATE has the scores of the current
#: coefficients, which differ from the record's under averaging or delay. The last four are for the loss's callback.
SCRATCH_PARTS = 8
RECORD, ITERATE, LOSSES, SLOPES, TARGETS, SCORES, VALUES, CURVATURES = range(SCRATCH_PARTS)
#: Under a log link an adaptive score stays this close to the constant model's, a factor of three million either way.
MAX_LOG_DEVIATION = 15.0
#: Without a link it stays within this many times the root of the sum of all squared deviations, which is further than
#: any target so far has been.
MAX_DEVIATION = 1.5
#: A score has diverged where its square, or under a log link its exponential, is about to overflow.
MAX_SCORE, MAX_LOG_SCORE = 1e150, 700
#: A standardised slope is clipped at this many deviations plus √t, which tames early outliers and leaves no bias.
MAX_SLOPE = 3
#: A classifier's slope is clipped here. Only a loss like the squared hinge, far on the wrong side, gets there.
MAX_CLASS_SLOPE = 10.0
#: Stands for the squared norm of rows that are all zero, so that its inverse root is finite.
MIN_SQUARE_NORM = 1e-300
#: Any large odd number would do, to spread a value's bits over a key.
HASH_MULTIPLIER = 0x5851F42D4C957F2D


@kernel
def predict_update(
    s: LearnerState,
    rule: Any,
    loss: int,
    coupled: bool,
    rates: np.ndarray,
    rates_from: int,
    rows: SparseRows,
    out: np.ndarray,
    start: int,
    stop: int,
    delay: int,
    actions: int,
    key: int,
) -> tuple[int, int]:
    """Predict rows and learn from them, in events: event 2i predicts row i, and 2i + 1 learns from row i − delay.

    Parameters
    ----------
    s : LearnerState
        Updated in place.
    rule : tuple
        The twin of the update rule.
    loss : int
        The address of the loss's derivatives.
    coupled : bool
        Whether the loss takes all of a row's scores together, and not one class against the rest.
    rates : ndarray
        The rate of each step after step number `rates_from`.
    rates_from : int
        See `rates`.
    rows : SparseRows
        The rows.
    out : ndarray
        Receives each row's predicted scores, from the row of event `start` on.
    start, stop : int
        The range of events.
    delay : int
        By how many rows the labels are late.
    actions : int
        The flags PREDICT, KEEP and LEARN.
    key : int
        `IN_ORDER_KEY`, or for a single row a hash of its features' names.

    Returns
    -------
    reason : int
        Why it stopped.
    event : int
        The first event that was not done.
    """
    h = s.header[0]
    record = _scratch(s, RECORD)
    responses = rows.responses
    fused = delay == 0 and actions == PREDICT | LEARN  # then one look at the row serves both of its events
    if key != IN_ORDER_KEY:  # a single row, whose values Python has not looked at
        too_large, key = _check_and_hash(rows, key)
        if too_large:
            return TOO_LARGE, start
    fetched = 0
    for event in range(start, stop):
        learning = event & 1 == 1
        i = (event >> 1) - (delay if learning else 0)
        if i < 0 or not actions & (LEARN if learning else PREDICT):
            continue
        y, weight = responses[i, TARGET], responses[i, ROW_WEIGHT]
        new_class = weight > 0 and h.link >= LOGIT and y >= h.classes
        if learning:
            if weight <= 0:
                continue
            if new_class:
                return NEW_CLASS, event
        elif fused and weight > 0 and not new_class:
            continue
        count = standardise_row(s, rows, i, learning, fetched)
        if not _predict(s, rule, count, responses, i, record):
            return DIVERGED, event
        if not learning or fused:
            for k in range(score_count(s.class_totals)):
                out[i - (start >> 1), k] = record[MIXED + k]
        if learning:
            scorable = pop_pending(s, key, record)
            first, fetched = step_prefetches(s, rule, rows, i, count)
            rate, coming = rates[int(h.steps) - rates_from], rows.slots[first:fetched]
            _learn(s, rule, loss, coupled, rate, count, responses, i, scorable, coming)
        elif actions & KEEP and weight > 0:
            push_pending(s, key, record)
    return DONE, stop


@loop
def _check_and_hash(rows: SparseRows, key: int) -> tuple[bool, int]:
    """Whether a value of the one row is too large, and the key with the values hashed into it."""
    too_large = False
    for p in range(rows.ends[1]):
        too_large |= abs(rows.values[p]) > LARGEST
        bits = float_to_bits(rows.values[p])
        key += (bits ^ bits >> 32) * (HASH_MULTIPLIER + 2 * p)
    return too_large, key | 2  # neither zero, which marks a used key, nor IN_ORDER_KEY


@loop
def _scratch(s: LearnerState, part: int) -> Any:
    return pointer(s.scratch, part * s.pending.shape[1])


def _averages(rule: Any) -> bool:
    """Whether the rule predicts with the mean of its iterates, as a constant."""
    raise NotImplementedError("only inside a kernel")


@compiled_as(_averages)
def _averages_for(rule: Any) -> Any:
    averages = rule.instance_class.original is Averaged
    return lambda rule: averages


def _averaged(rule: Any, w: Any, rule_state: Any, at: int, steps: float) -> Any:
    """The mean of a coefficient's iterates, or for a rule that keeps none the last."""
    raise NotImplementedError("only inside a kernel")


@compiled_as(_averaged)
def _averaged_for(rule: Any, w: Any, rule_state: Any, at: Any, steps: Any) -> Any:
    if rule.instance_class.original is Averaged:
        return lambda rule, w, rule_state, at, steps: rule.mean_after(w, load_each(rule_state, at), steps)
    return lambda rule, w, rule_state, at, steps: w


@loop
def _predict(s: LearnerState, rule: Any, count: int, responses: np.ndarray, i: int, record: Any) -> bool:
    """Fill the prediction record, and the scratch part ITERATE. Returns False if a score has diverged."""
    h = s.header[0]
    K, room = score_count(s.class_totals), s.coef.shape[1]
    coef, coordinates, inputs = pointer(s.coef, 0), pointer(s.coordinates, 0), pointer(s.inputs, 0)
    limit = _max_deviation(s)
    mixture = load(rule, pointer(s.ensemble, 0), WEIGHT)
    record[MADE_AT] = h.steps
    finite = True
    for k in range(K):
        iterate = other = predicted = 0.0 * mixture
        for p in range(count):
            at = coordinates[p] * room + k
            prefetch_state(s.rule_state, at * learner_count(rule))  # for the step, while memory is otherwise idle
            # Two sums take turns, so that an addition need not wait for the one before.
            iterate, other = other, iterate + load(rule, coef, at) * inputs[p]
            if _averages(rule):
                predicted = predicted + _averaged(rule, load(rule, coef, at), s.rule_state, at, h.steps) * inputs[p]
        iterate = clip(iterate + other, -limit, limit)
        predicted = clip(predicted, -limit, limit) if _averages(rule) else iterate
        offset = responses[i, OFFSETS + k] if responses.shape[1] > OFFSETS + k else 0.0
        base = baseline(h, s.class_totals, k, K) + offset
        store(_scratch(s, ITERATE), k, base + iterate)
        store(advanced(record, MIXED + K), k, base + predicted)
        record[MIXED + k] = base + total(mixture * predicted)
        finite &= abs(record[MIXED + k]) < MAX_SCORE and (
            h.link != LOG or base + total(mixture * iterate) < MAX_LOG_SCORE
        )
    return finite


@loop
def _max_deviation(s: LearnerState) -> float:
    """How far a base learner's score may be from the constant model's."""
    h = s.header[0]
    if h.adaptive and h.link == LOG:
        return MAX_LOG_DEVIATION if h.intercept else MAX_LOG
    if h.adaptive and h.link == IDENTITY and not h.linear and h.steps:
        return MAX_DEVIATION * math.sqrt(h.squares * h.steps / h.exposure)
    return math.inf


@loop
def _evaluate(s: LearnerState, loss: int, coupled: bool, y: float, z: Any, M: int, losses: Any, slopes: Any) -> None:
    """The loss of each of M learners, and the slopes, for scores `z` that are laid out by score and then by learner."""
    K = score_count(s.class_totals)
    settings = pointer(s.loss_settings, 0)
    targets, values, curvatures = _scratch(s, TARGETS), _scratch(s, VALUES), _scratch(s, CURVATURES)
    if coupled:
        scores = _scratch(s, SCORES)
        for m in range(M):
            targets[0] = y
            for k in range(K):
                scores[k] = z[k * M + m]
            call(loss, (settings, 1, targets, scores, advanced(losses, m), values, curvatures))
            for k in range(K):
                slopes[k * M + m] = values[k]
        return
    for k in range(K):
        target = y if K == 1 else 1.0 if y == k else 0.0  # each class against the rest
        for m in range(M):
            targets[k * M + m] = target
    call(loss, (settings, K * M, targets, z, values, slopes, curvatures))
    for m in range(M):
        losses[m] = values[m]
    for k in range(1, K):
        for m in range(M):
            losses[m] += values[k * M + m]


@loop
def _expected_curvature(s: LearnerState, loss: int) -> float:
    """The curvature of a log-link loss where target and prediction are both the mean so far.

    A likelihood's curvature is linear in the target, so this is its expectation, the Fisher information of the score.
    A loss that has no curvature there is scaled as Poisson's is.
    """
    targets, scores, curvatures = _scratch(s, TARGETS), _scratch(s, SCORES), _scratch(s, CURVATURES)
    mean = mean_target(s.header[0])
    targets[0] = mean
    scores[0] = math.log(mean)
    call(loss, (pointer(s.loss_settings, 0), 1, targets, scores, _scratch(s, VALUES), _scratch(s, SLOPES), curvatures))
    return curvatures[0] if 0 < curvatures[0] < math.inf else mean


@loop
def _learn(
    s: LearnerState,
    rule: Any,
    loss: int,
    coupled: bool,
    rate: float,
    count: int,
    responses: np.ndarray,
    i: int,
    scorable: bool,
    coming: np.ndarray,
) -> None:
    """Step on row i. If its prediction record is `scorable`, also update the measures and the mixture."""
    h = s.header[0]
    K, M = score_count(s.class_totals), learner_count(rule)
    y, weight = responses[i, TARGET], responses[i, ROW_WEIGHT]
    record, iterate = _scratch(s, RECORD), _scratch(s, ITERATE)
    losses, slopes = _scratch(s, LOSSES), _scratch(s, SLOPES)
    for k in range(OFFSETS, responses.shape[1]):
        if responses[i, k] != 0:
            h.shifted = 1.0
    delay = h.steps - record[MADE_AT]

    offset = responses[i, OFFSETS] if responses.shape[1] > OFFSETS else 0.0
    # Under a log link, a prediction is in an arbitrary unit until a target above zero has come. Its error says nothing.
    had_no_unit = h.adaptive and h.intercept and h.link == LOG and not h.mean > 0
    score_scale, slope_scale = observe_target(s, y, weight, offset)
    if had_no_unit:
        score_scale, scorable = 0.0, False
        if h.mean > 0:
            disregard_pending(s)
    if h.by_curvature and score_scale:
        slope_scale *= _expected_curvature(s, loss)
    if h.delta and score_scale:
        s.loss_settings[int(h.delta_index)] = h.delta * score_scale
    relative_weight = weight * h.steps / h.weight if h.adaptive else weight

    # The mixture's own loss follows those of the base learners. In the usual case it comes in the same call.
    together = K == 1 and not delay
    iterate[K * M] = record[MIXED]
    inverse_norm = _inverse_norm(s, rule, count)
    _evaluate(s, loss, coupled, y, iterate, M + 1 if together else M, losses, slopes)
    if score_scale:
        rate *= inverse_norm
        _step(s, rule, rate, count, slopes, relative_weight, inverse_norm, score_scale, slope_scale, coming)
    if not scorable:
        return
    if not together:
        _evaluate(s, loss, coupled, y, advanced(record, MIXED), 1, advanced(losses, M), slopes)
    if M > 1 and delay:
        _evaluate(s, loss, coupled, y, advanced(record, MIXED + K), M, losses, slopes)
    _update_measures(s, y, weight, record, losses[M])
    if M > 1 and score_scale:
        update_mixture(s, rule, losses, losses[M], relative_weight, delay)


@loop
def _update_measures(s: LearnerState, y: float, weight: float, record: Any, loss: float) -> None:
    """A regression's first row is left out: its prediction is zero, in whatever unit."""
    h = s.header[0]
    K = score_count(s.class_totals)
    scores = advanced(record, MIXED)
    if h.link >= LOGIT:
        best = int(scores[0] > 0) if K == 1 else 0
        for k in range(1, K):
            best = k if scores[k] > scores[best] else best
        error = 0.0 if best == y else 1.0
    elif record[MADE_AT] == 0:
        return
    else:
        error = abs((scores[0] if h.link == IDENTITY else math.exp(scores[0])) - y)
    h.scored += weight
    h.loss += weight * loss
    h.error += weight * error
    h.square_error += weight * error * error


@loop
def _inverse_norm(s: LearnerState, rule: Any, count: int) -> float:
    """One over the typical norm of a row. A lone rule has no slower learner to fall back on, so it heeds a long row."""
    h = s.header[0]
    if not h.adaptive:
        return 1.0
    inputs = pointer(s.inputs, 0)
    square_norm = 0.0
    for p in range(count):
        square_norm += inputs[p] * inputs[p]
    h.square_norm += (square_norm - h.square_norm) * (1 / h.steps)
    return 1 / math.sqrt(max(h.square_norm, square_norm if learner_count(rule) == 1 else 0.0, MIN_SQUARE_NORM))


@loop
def _prefetch_pack(s: LearnerState, rule: Any, coming: np.ndarray, p: int, k: int) -> None:
    """Ask for score k's coefficients of the p-th coordinate of the slots that are `coming`, which have two each."""
    if p >> 1 < len(coming):
        coordinate = 2 * np.int64(pointer(coming, p >> 1)[0]) + (p & 1)
        prefetch_far(s.coef, (coordinate * s.coef.shape[1] + k) * learner_count(rule))


@loop
def _step(
    s: LearnerState,
    rule: Any,
    rate: float,
    count: int,
    slopes: Any,
    weight: float,
    inverse_norm: float,
    score_scale: float,
    slope_scale: float,
    coming: np.ndarray,
) -> None:
    """Move the row's coordinates. An adaptive rule sees rows of unit norm, and slopes and scores of unit size."""
    h = s.header[0]
    K, room = score_count(s.class_totals), s.coef.shape[1]
    coef, coordinates, inputs = pointer(s.coef, 0), pointer(s.coordinates, 0), pointer(s.inputs, 0)
    steps = h.steps
    if not h.adaptive:
        max_slope = math.inf
    elif h.link < LOGIT:
        max_slope = MAX_SLOPE + math.sqrt(steps)
    else:
        max_slope = MAX_CLASS_SLOPE
    rates = rate * load(rule, pointer(s.ensemble, 0), RATE)
    score_rates = rates * score_scale
    forgetting = load(rule, pointer(s.ensemble, 0), FORGETTING)
    l1, l2 = inverse_norm * h.l1, inverse_norm * h.l2
    if h.raw_target:
        l1 = l1 / slope_scale
        l2 = l2 * score_scale / slope_scale
    # At a given rate, this step's L2 penalty is part of the gradient, as published. All the rest is proximal.
    explicit_steps = 1 - h.adaptive
    unpenalised = int(h.intercept) if l1 or l2 else count
    for k in range(K):
        slope = clip(load(rule, slopes, k) * (1 / slope_scale), -max_slope, max_slope) * (weight * inverse_norm)
        for p in range(unpenalised):
            _prefetch_pack(s, rule, coming, p, k)
            at = coordinates[p] * room + k
            w = load(rule, coef, at)
            state = load_state(rule, s.rule_state, at, forgetting)
            w, state = rule.step(w, slope * inputs[p], state, score_rates, steps)
            store(coef, at, w)
            store_state(rule, s.rule_state, at, state)
        # The penalty is lazy: a coordinate pays for all the steps since it last moved.
        for p in range(unpenalised, count):
            _prefetch_pack(s, rule, coming, p, k)
            at = coordinates[p] * room + k
            elapsed = steps - s.columns[coordinates[p] >> 1].last_step
            inverse_scale = s.inverse_scales[p] if h.raw_columns else 1.0
            w = load(rule, coef, at)
            gradient = slope * inputs[p] + explicit_steps * l2 * w
            w, state = rule.step(w, gradient, load_state(rule, s.rule_state, at, forgetting), score_rates, steps)
            stride = rule.stride(state, rates, steps) * inverse_scale
            w = soft_threshold(w, elapsed * l1 * score_scale * stride)
            store(coef, at, w / (1 + (elapsed - explicit_steps) * l2 * inverse_scale * stride))
            store_state(rule, s.rule_state, at, state)
    if l1 or l2:
        for p in range(count):
            s.columns[coordinates[p] >> 1].last_step = steps
