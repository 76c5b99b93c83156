"""The one loop behind every learner: exponential weights, at a temperature τ = 1/η that never falls.

Expert i has the probability exp(−Lᵢ/τ), normalised, where Lᵢ is its loss relative to the leader's. Weights thus live
in log space, and none is ever lost. A round's mix loss is m = −τ ln Σpᵢexp(−lossᵢ/τ), and its mixability gap is the
expected loss less m. For an expert, −τ ln pᵢ is never negative, and it gains lossᵢ − m in a round, at most
(τ′ − τ) ln n when τ rises, at most −τ ln(1 − α) when a share α is spread over all, and at most τ ln(n/α) on a switch
to another expert. Summing those gives, for any losses,

    regret ≤ Σ gaps + τ × complexity,  where  complexity = ln n − Σ ln(1 − αₜ) + switches × ln(n/α).

The automatic τ is Σ gaps/complexity, which balances the two terms. With no share that is AdaHedge.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from talweg.compiler.intrinsics import call, pointer
from talweg.compiler.jit import formula, kernel, loop
from talweg.legacy import moved_names
from talweg.maths.elementary import Value, exp, log

__getattr__ = moved_names(__name__)

#: The least positive float. As a temperature it stands for zero, where all weight is on the leaders.
SMALLEST = math.ulp(0.0)
#: Below this temperature, its inverse may overflow.
MIN_INVERTIBLE = sys.float_info.min
#: A loss and its slope are taken to be right to within this many roundings.
ROUNDINGS = 8
EPSILON = sys.float_info.epsilon
#: A residual below this is multiplied by that power of two, after which its square neither underflows nor overflows.
TINY_RESIDUAL, MAGNIFICATION = 1e-100, 2.0**600


class Totals(NamedTuple):
    """Numbers after a round, or arrays of them after each round. Pickles hold them in this order."""

    rounds: Value = 0.0
    loss: Value = 0.0
    regret: Value = 0.0
    #: The sum of the mixability gaps.
    gaps: Value = 0.0
    temperature: Value = 0.0
    #: −Σ ln(1 − αₜ)
    sharing_cost: Value = 0.0
    complexity: Value = 0.0
    #: Σ max(1, the range of a round's losses)², which for losses in [0, 1] counts the rounds.
    square_ranges: Value = 0.0


#: The place of each in the kernel's array.
ROUNDS, LOSS, REGRET, GAPS, TEMPERATURE, SHARING_COST, COMPLEXITY, SQUARE_RANGES = range(len(Totals._fields))


class Rules(NamedTuple):
    """How the temperature and the share change from round to round."""

    #: Whether τ follows the gaps, or weighted majority's β follows the rounds. Otherwise τ stays as it is.
    follows_gaps: bool = False
    follows_rounds: bool = False
    #: α after round t is share + falling_share/(t + 1).
    share: float = 0.0
    falling_share: float = 0.0


class ExpertState(NamedTuple):
    """The arrays that the kernel updates in place."""

    probabilities: np.ndarray
    #: −τ ln(pᵢ/the largest p). With no share, that is an expert's total loss less the leader's.
    relative_loss: np.ndarray
    #: [k, i] is the least loss of a sequence with at most k switches that ends on expert i, less the learner's loss.
    comparators: np.ndarray
    totals: np.ndarray
    #: Room for one round's losses.
    losses: np.ndarray


class Tangents(NamedTuple):
    """What the kernel needs to turn rows of predictions into losses. With no outcomes, the rows are losses already."""

    #: The loss's callback for its slope.
    address: int
    settings: np.ndarray
    #: Whether the slope depends only on the sign of the residual.
    sign_only: bool
    outcomes: np.ndarray
    #: Filled in for each round: the forecast, and the slope of the loss there.
    forecasts: np.ndarray
    slopes: np.ndarray
    #: Room for the callback's two arguments.
    arguments: np.ndarray


NO_TANGENTS = Tangents(0, np.empty(0), False, np.empty(0), np.empty(0), np.empty(0), np.empty(0))


@formula
def majority_beta(experts: int, rounds: float) -> float:
    """β = max(1/2, 1 − √(ln n/T)). One expert is taken as two, since β must be below 1."""
    return max(0.5, 1 - math.sqrt(math.log(max(experts, 2)) / rounds))


@loop
def _least(values: Any) -> float:
    least = values[0]
    for i in range(1, len(values)):
        least = min(least, values[i])
    return least


@loop
def _softmin(relative_loss: Any, temperature: float, p: Any) -> float:
    """Sets the probabilities from losses whose least is zero, and returns the sum that normalised them."""
    total = 0.0
    if temperature >= MIN_INVERTIBLE:
        rate = 1 / temperature
        for i in range(len(p)):
            p[i] = exp(-rate * relative_loss[i])
            total += p[i]
    else:
        for i in range(len(p)):
            p[i] = exp(-relative_loss[i] / max(temperature, SMALLEST))
            total += p[i]
    for i in range(len(p)):
        p[i] /= total
    return total


@loop
def _update_comparators(comparators: Any, losses: Any, expected: float) -> float:
    """One step of the dynamic programme over sequences of experts. Returns the regret against the best of them."""
    with_fewer_switches = best = math.inf
    for k in range(len(comparators)):
        row = comparators[k]
        before = _least(row)
        for i in range(len(losses)):
            row[i] = min(row[i], with_fewer_switches) + (losses[i] - expected)
        with_fewer_switches = before
        best = _least(row)
    return 0.0 - best  # never minus zero


@loop
def _spread_share(share: float, temperature: float, p: Any, relative_loss: Any) -> None:
    largest = 0.0
    for i in range(len(p)):
        p[i] = (1 - share) * p[i] + share / len(p)
        largest = max(largest, p[i])
    for i in range(len(p)):
        relative_loss[i] = temperature * log(largest / p[i])


@loop
def _learn(rules: Rules, state: ExpertState) -> None:
    """One round, whose losses are in the state."""
    p, relative_loss, comparators, totals, losses = state
    n = len(p)
    rounds = totals[ROUNDS] + 1
    temperature = totals[TEMPERATURE]

    # Only differences matter, so a large part that all losses have in common costs no digits.
    common = _least(losses)
    expected = leader_probability = 0.0
    loss_range = 1.0
    for i in range(n):
        losses[i] -= common
        expected += p[i] * losses[i]
        loss_range = max(loss_range, losses[i])
        leader_probability = max(leader_probability, p[i])
        relative_loss[i] += losses[i]
    totals[ROUNDS] = rounds
    totals[LOSS] += common + expected
    totals[SQUARE_RANGES] += loss_range * loss_range
    totals[REGRET] = _update_comparators(comparators, losses, expected)
    leader_loss = _least(relative_loss)
    for i in range(n):
        relative_loss[i] -= leader_loss

    share = rules.share + rules.falling_share / (rounds + 1)
    complexity = math.log(n)
    if share:
        totals[SHARING_COST] -= math.log1p(-share)
        switches = len(comparators) - 1
        complexity += totals[SHARING_COST] + switches * (math.log(n) - math.log(share))
    if rules.follows_gaps and n > 1:
        mix_loss = leader_loss - temperature * math.log(_softmin(relative_loss, temperature, p) * leader_probability)
        totals[GAPS] += max(expected - mix_loss, 0.0)
        temperature = max(temperature, totals[GAPS] / complexity)
    if rules.follows_rounds:
        temperature = -1 / math.log(majority_beta(n, rounds + 1))
    totals[COMPLEXITY] = complexity
    totals[TEMPERATURE] = temperature

    _softmin(relative_loss, temperature, p)
    if share:
        _spread_share(share, temperature, p, relative_loss)


@loop
def _forecast(p: Any, predictions: Any) -> float:
    """The weighted mean, clipped so that rounding cannot miss experts who all agree."""
    mean = 0.0
    low = high = predictions[0]
    for i in range(len(p)):
        mean += p[i] * predictions[i]
        low = min(low, predictions[i])
        high = max(high, predictions[i])
    return min(max(mean, low), high)


@loop
def _set_slope(tangents: Tangents, t: int) -> None:
    """The slope of the loss at round t's forecast.

    A loss with a kink squares the residual to smooth it, and takes a square that underflows for the kink itself.
    """
    outcome, forecast = tangents.outcomes[t], tangents.forecasts[t]
    scale = MAGNIFICATION if tangents.sign_only and 0 < abs(forecast - outcome) < TINY_RESIDUAL else 1.0
    arguments = tangents.arguments
    arguments[0] = scale * outcome
    arguments[1] = scale * forecast
    settings = pointer(tangents.settings, 0)
    call(tangents.address, (settings, pointer(arguments, 0), pointer(arguments, 1), pointer(tangents.slopes, t)))


@formula
def _tangent_loss(slope: float, prediction: float, forecast: float) -> float:
    """A prediction's loss less the forecast's, along the tangent at the forecast."""
    return slope * (prediction - forecast)


@kernel
def play(rules: Rules, state: ExpertState, rows: Any, played: Any, history: Any, tangents: Tangents) -> None:
    """Learn from each row, and record its probabilities and totals if `played` and `history` have room for them."""
    p = state.probabilities
    for t in range(len(rows)):
        row = rows[t]
        forecast, slope = 0.0, 1.0  # these leave a row of losses as it is
        if len(tangents.outcomes):
            forecast = tangents.forecasts[t] = _forecast(p, row)
            _set_slope(tangents, t)
            slope = tangents.slopes[t]
        for i in range(len(p)):
            state.losses[i] = _tangent_loss(slope, row[i], forecast)
        if len(played):
            for i in range(len(p)):
                played[t, i] = p[i]
        _learn(rules, state)
        if len(history):
            for k in range(len(state.totals)):
                history[t, k] = state.totals[k]


@formula
def _excess_loss(own: float, expert: float, tangent_loss: float) -> float:
    """The forecast's loss less an expert's.

    Convexity keeps that at or below −`tangent_loss`. Where the two losses are nearly equal or underflow, rounding can
    lift their difference above it, and is taken off. Any more is left to show, since the loss is then not convex.
    """
    excess = own - expert
    rounding = ROUNDINGS * (EPSILON * (abs(own) + abs(expert)) + SMALLEST)
    return -tangent_loss if 0 < excess + tangent_loss <= rounding else excess


@kernel
def add_regret(excess: Any, rows: Any, tangents: Tangents, own: Any, of_experts: Any, regret: Any) -> None:
    """Add each round's loss of the forecast, less each expert's, to `excess`. `regret` gets the largest so far."""
    for t in range(len(rows)):
        largest = -math.inf
        for i in range(len(excess)):
            tangent_loss = _tangent_loss(tangents.slopes[t], rows[t, i], tangents.forecasts[t])
            excess[i] += _excess_loss(own[t], of_experts[t, i], tangent_loss)
            if excess[i] > largest or math.isnan(excess[i]):
                largest = excess[i]
        regret[t] = largest
