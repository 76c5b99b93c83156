"""The one kernel that predicts rows and learns from them, so that every way of feeding it gives the same bits."""

import math
from typing import Any

import numpy as np

from talweg.compiler.intrinsics import advanced, call, float_to_bits, load_each, pointer
from talweg.compiler.jit import compiled_as, kernel, loop
from talweg.incremental.ensemble import lane_count, load, recall, remember, store, total
from talweg.incremental.mixing import IN_TURN, issue, redeem, reweigh
from talweg.incremental.standardising import baseline, gather, observe
from talweg.incremental.state import FADE, IDENTITY, LOG, LOGIT, RATE, SHARE, STAMP, LearnerState, SparseRows
from talweg.inputs import LARGEST
from talweg.maths.elementary import clip, soft_threshold
from talweg.maths.methods.averaged import Averaged

#: Why the kernel returned.
DONE, NEW_CLASS, DIVERGED, TOO_LARGE = range(4)
#: What to do in a turn. They may be added up.
PREDICT, ISSUE, LEARN = 1, 2, 4
#: Under a log link an adaptive score stays this close to the constant model's.
LOG_REACH = 15.0
#: `LearnerState.work` has this many parts, each with room for a line of `LearnerState.issued`.
PARTS = 8


@kernel
def turns(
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
    ticket: int,
) -> tuple[int, int]:
    """Turn 2i predicts row i, and turn 2i + 1 learns from row i − delay. Returns why it stopped, and at which turn.

    `loss` is the address of the loss's derivatives, and `rates` start after step number `rates_from`.
    """
    h, line, K = s.header[0], pointer(s.work, 0), s.W.shape[1]
    at_once = delay == 0 and actions == PREDICT + LEARN  # then one look at the row serves both turns
    if ticket != IN_TURN:  # a single row, which Python has not looked at
        large, ticket = _inspect(rows, ticket)
        if large:
            return TOO_LARGE, start
    for turn in range(start, stop):
        learning = turn & 1 == 1
        i = (turn >> 1) - (delay if learning else 0)
        if i < 0 or not actions & (LEARN if learning else PREDICT):
            continue
        y, weight = rows.responses[i, 0], rows.responses[i, 1]
        new = weight > 0 and h.link >= LOGIT and y >= h.classes
        if weight <= 0 if learning else at_once and weight > 0 and not new:
            continue
        if learning and new:
            return NEW_CLASS, turn
        count = gather(s, rows, i, learning)
        if not _score(s, rule, count, rows.responses, i, line):
            return DIVERGED, turn
        if not learning or at_once:
            for k in range(K):
                out[i, k] = line[1 + k]
        if learning:
            judged = redeem(s, ticket, line)
            _learn(s, rule, loss, coupled, rates[int(h.steps) - rates_from], count, rows.responses, i, judged)
        elif actions & ISSUE and weight > 0:
            issue(s, ticket, line)
    return DONE, stop


@loop
def _inspect(rows: SparseRows, ticket: int) -> tuple[bool, int]:
    """Whether a value is too large, and the ticket with the values hashed into it."""
    large = False
    for p in range(rows.ends[1]):
        large |= abs(rows.values[p]) > LARGEST
        bits = float_to_bits(rows.values[p])
        ticket += (bits ^ bits >> 32) * (0x5851F42D4C957F2D + 2 * p)
    return large, ticket | 2


@loop
def _part(s: LearnerState, number: int) -> Any:
    return pointer(s.work, number * s.issued.shape[1])


def _answer(rule: Any, w: Any, memory: Any, at: int, steps: float) -> Any:
    """The coefficient that predicts: the last, or under averaging the mean."""
    raise NotImplementedError("only inside a kernel")


def _averages(rule: Any) -> bool:
    raise NotImplementedError("only inside a kernel")


@compiled_as(_answer)
def _answer_for(rule: Any, w: Any, memory: Any, at: Any, steps: Any) -> Any:
    if rule.instance_class.original is Averaged:
        return lambda rule, w, memory, at, steps: rule.mean_after(w, load_each(memory, at), steps)
    return lambda rule, w, memory, at, steps: w


@compiled_as(_averages)
def _averages_for(rule: Any) -> Any:
    averages = rule.instance_class.original is Averaged
    return lambda rule: averages


@loop
def _score(s: LearnerState, rule: Any, count: int, responses: np.ndarray, i: int, line: Any) -> bool:
    """Fill `line` with what is predicted, and part 1 with the scores to step from. Returns whether they are usable."""
    h, K, W, places, inputs = s.header[0], s.W.shape[1], pointer(s.W, 0), pointer(s.places, 0), pointer(s.inputs, 0)
    reach, share = _reach(s), load(rule, pointer(s.lanes, 0), SHARE)
    line[STAMP], usable = h.steps, True
    for k in range(K):
        now = answer = 0.0 * share
        for p in range(count):
            at = places[p] * K + k
            now = now + load(rule, W, at) * inputs[2 * p]
            if _averages(rule):
                answer = answer + _answer(rule, load(rule, W, at), s.memory, at, h.steps) * inputs[2 * p]
        now = clip(now, -reach, reach)
        answer = clip(answer, -reach, reach) if _averages(rule) else now
        base = baseline(h, s.counts, k, K) + (responses[i, 2 + k] if responses.shape[1] > 2 + k else 0.0)
        store(_part(s, 1), k, base + now)
        store(advanced(line, 1 + K), k, base + answer)
        line[1 + k] = base + total(share * answer)
        usable &= abs(line[1 + k]) < 1e150 and (h.link != LOG or base + total(share * now) < 700)
    return usable


@loop
def _reach(s: LearnerState) -> float:
    """How far a lane's score may be from the constant model's."""
    h = s.header[0]
    if h.adaptive and h.link == LOG:
        return LOG_REACH if h.intercept else 200.0
    if h.adaptive and h.link == IDENTITY and not h.linear and h.steps:
        return 1.5 * math.sqrt(h.squares * h.steps / h.exposure)  # further than all the targets so far together
    return math.inf


@loop
def _losses(s: LearnerState, loss: int, coupled: bool, y: float, z: Any, M: int, losses: Any, slopes: Any) -> None:
    """The loss of each of M lanes, and the slopes, for scores that are laid out by score and then by lane."""
    K, shape = s.W.shape[1], pointer(s.shape, 0)
    targets, scores, values, spare = _part(s, 4), _part(s, 5), _part(s, 6), _part(s, 7)
    if coupled:
        for m in range(M):
            targets[0] = y
            for k in range(K):
                scores[k] = z[k * M + m]
            call(loss, (shape, 1, targets, scores, advanced(losses, m), values, spare))
            for k in range(K):
                slopes[k * M + m] = values[k]
        return
    for k in range(K):
        for m in range(M):
            targets[k * M + m] = y if K == 1 else 1.0 * (y == k)
    call(loss, (shape, K * M, targets, z, values, slopes, spare))
    for m in range(M):
        losses[m] = values[m]
    for k in range(1, K):
        for m in range(M):
            losses[m] += values[k * M + m]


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
    judged: bool,
) -> None:
    h, K, M, y, weight = s.header[0], s.W.shape[1], lane_count(rule), responses[i, 0], responses[i, 1]
    line, losses, slopes = _part(s, 0), _part(s, 2), _part(s, 3)
    for k in range(2, responses.shape[1]):
        h.shifted = max(h.shifted, responses[i, k] != 0)
    lag = h.steps - line[STAMP]
    score_unit, slope_unit = observe(s, y, weight, responses[i, 2] if responses.shape[1] > 2 else 0.0)
    if h.delta and score_unit:
        s.shape[0] = h.delta * score_unit
    relative, now = weight * h.steps / h.weight if h.adaptive else weight, _part(s, 1)
    beside = K == 1 and not lag  # then the mix's own loss comes in the same call as the lanes'
    now[K * M] = line[1]
    shrink = _shrink(s, rule, count)
    _losses(s, loss, coupled, y, now, M + beside, losses, slopes)
    if score_unit:
        _step(s, rule, rate * shrink, count, slopes, relative, shrink, score_unit, slope_unit)
    if not judged:
        return
    if not beside:
        _losses(s, loss, coupled, y, advanced(line, 1), 1, advanced(losses, M), slopes)
    if M > 1 and lag:
        _losses(s, loss, coupled, y, advanced(line, 1 + K), M, losses, slopes)
    _tally(s, y, weight, advanced(line, 1), losses[M])
    if M > 1 and score_unit:
        reweigh(s, rule, losses, losses[M], relative, lag)


@loop
def _tally(s: LearnerState, y: float, weight: float, scores: Any, loss: float) -> None:
    """A regression's first row is left out: its prediction is zero, in whatever unit."""
    h, K = s.header[0], s.W.shape[1]
    if h.link >= LOGIT:
        best = int(scores[0] > 0) if K == 1 else 0
        for k in range(1, K):
            best = k if scores[k] > scores[best] else best
        error = 1.0 * (best != y)
    elif _part(s, 0)[STAMP] == 0:
        return
    else:
        error = abs((scores[0] if h.link == IDENTITY else math.exp(scores[0])) - y)
    h.scored, h.loss = h.scored + weight, h.loss + weight * loss
    h.error, h.square_error = h.error + weight * error, h.square_error + weight * error * error


@loop
def _shrink(s: LearnerState, rule: Any, count: int) -> float:
    """One over the typical length of a row. A lone rule has no slower lane to fall back on, so it heeds a long row."""
    h, inputs, length = s.header[0], pointer(s.inputs, 0), 0.0
    if not h.adaptive:
        return 1.0
    for p in range(count):
        length += inputs[2 * p] * inputs[2 * p]
    h.length += (length - h.length) * (1 / h.steps)
    return 1 / math.sqrt(max(h.length, length if lane_count(rule) == 1 else 0.0, 1e-300))


@loop
def _step(
    s: LearnerState,
    rule: Any,
    rate: float,
    count: int,
    slopes: Any,
    weight: float,
    shrink: float,
    score_unit: float,
    slope_unit: float,
) -> None:
    """Move the row's coordinates. An adaptive rule sees rows of unit length, and slopes and scores of unit size."""
    h, K, W, places, inputs = s.header[0], s.W.shape[1], pointer(s.W, 0), pointer(s.places, 0), pointer(s.inputs, 0)
    steps = h.steps
    most = math.inf if not h.adaptive else 3 + math.sqrt(steps) if h.link < LOGIT else 10.0
    rates, fade = rate * load(rule, pointer(s.lanes, 0), RATE), load(rule, pointer(s.lanes, 0), FADE)
    l1, l2, strides, direct = shrink * h.l1, shrink * h.l2, rates * score_unit, 1 - h.adaptive
    if h.own_units:
        l1, l2 = l1 / slope_unit, l2 * score_unit / slope_unit
    for k in range(K):
        slope = clip(load(rule, slopes, k) * (1 / slope_unit), -most, most) * (weight * shrink)
        free = count if not (l1 or l2) else int(h.intercept)
        for p in range(free):
            at = places[p] * K + k
            w, memory = rule.step(
                load(rule, W, at), slope * inputs[2 * p], recall(rule, s.memory, at, fade), strides, steps
            )
            store(W, at, w)
            remember(rule, s.memory, at, memory)
        # A coordinate pays for all the steps since it last moved. Only at a given rate is this one's L2 a gradient.
        for p in range(free, count):
            at, waited = places[p] * K + k, steps - s.columns[places[p] >> 1].moved
            w, inverse = load(rule, W, at), inputs[2 * p + 1] if h.own_columns else 1.0
            g = slope * inputs[2 * p] + direct * l2 * w
            w, memory = rule.step(w, g, recall(rule, s.memory, at, fade), strides, steps)
            stride = rule.stride(memory, rates, steps) * inverse
            w = soft_threshold(w, waited * l1 * score_unit * stride)
            store(W, at, w / (1 + (waited - direct) * l2 * inverse * stride))
            remember(rule, s.memory, at, memory)
    for p in range(count if l1 or l2 else 0):
        s.columns[places[p] >> 1].moved = steps
