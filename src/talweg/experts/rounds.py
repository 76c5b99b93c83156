"""The one loop behind every learner: exponential weights, at a temperature τ = 1/η that never falls.

Expert i has the probability exp(−lagᵢ/τ), normalised, so weights live in log space and none is ever lost. A round's
mix loss is m = −τ ln Σpᵢexp(−lossᵢ/τ), and its gap is the expected loss less m. For an expert, −τ ln pᵢ is never
negative, and it gains lossᵢ − m in a round, at most (τ′ − τ) ln n when τ rises, at most −τ ln(1 − α) when a share α is
spread over all, and at most τ ln(n/α) on a switch to another expert. Summing those gives, for any losses,

    regret ≤ Σ gaps + τ × complexity,  where  complexity = ln n − Σ ln(1 − αₜ) + switches × ln(n/α).

The automatic τ is Σ gaps/complexity, which balances the two terms. With no share that is AdaHedge.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from talweg.compiler.intrinsics import call, pointer
from talweg.compiler.jit import formula, kernel, loop
from talweg.legacy import moved_names
from talweg.maths.elementary import Value, exp, log

__getattr__ = moved_names(__name__)

#: Stands for τ = 0, where all weight is on the leaders.
COLDEST = 1e-300


class Totals(NamedTuple):
    """Numbers after a round, or arrays of them after each round."""

    rounds: Value = 0.0
    loss: Value = 0.0
    regret: Value = 0.0
    gaps: Value = 0.0
    temperature: Value = 0.0
    #: −Σ ln(1 − αₜ)
    shared: Value = 0.0
    complexity: Value = 0.0
    #: Σ max(1, the range of a round's losses)², which for losses in [0, 1] counts the rounds.
    span: Value = 0.0


class Rules(NamedTuple):
    #: Whether τ follows the gaps, or weighted majority's β follows the rounds. Otherwise τ stays as it is.
    follows_gaps: bool = False
    follows_rounds: bool = False
    #: α after round t is share + falling_share/(t + 1).
    share: float = 0.0
    falling_share: float = 0.0


class ExpertState(NamedTuple):
    probabilities: np.ndarray
    lag: np.ndarray
    #: [k, i] is the least loss of a sequence with at most k switches that ends on expert i, less the learner's loss.
    behind: np.ndarray
    tally: np.ndarray
    scratch: np.ndarray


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
def _weigh(lag: Any, temperature: float, p: Any) -> float:
    """Sets the probabilities from lags whose least is zero, and returns the sum that normalised them."""
    rate, total = 1 / max(temperature, COLDEST), 0.0
    for i in range(len(p)):
        p[i] = exp(-rate * lag[i])
        total += p[i]
    for i in range(len(p)):
        p[i] /= total
    return total


@loop
def _learn(rules: Any, state: Any) -> None:
    """One round, whose losses are in the state's scratch."""
    (p, lag, behind, tally, losses), (follows_gaps, follows_rounds, steady_share, falling_share) = state, rules
    n, rounds, temperature, shared = len(p), tally[0] + 1, tally[4], tally[5]
    # Only differences matter, so a large part that all losses have in common costs no digits.
    common, expected, spread, leader = _least(losses), 0.0, 1.0, 0.0
    for i in range(n):
        losses[i] -= common
        expected += p[i] * losses[i]
        spread, leader = max(spread, losses[i]), max(leader, p[i])
        lag[i] += losses[i]
    switched = best = math.inf
    for k in range(len(behind)):
        row = behind[k]
        before = _least(row)
        for i in range(n):
            row[i] = min(row[i], switched) + (losses[i] - expected)
        switched, best = before, _least(row)

    lead = _least(lag)
    for i in range(n):
        lag[i] -= lead
    share, complexity, gaps = steady_share + falling_share / (rounds + 1), math.log(n), tally[3]
    if share:
        shared -= math.log1p(-share)
        complexity += shared + (len(behind) - 1) * (math.log(n) - math.log(share))
    if follows_gaps and n > 1:
        mix = lead - temperature * math.log(_weigh(lag, temperature, p) * leader)
        gaps += max(expected - mix, 0.0)
        temperature = max(temperature, gaps / complexity)
    if follows_rounds:
        temperature = -1 / math.log(majority_beta(n, rounds + 1))
    _weigh(lag, temperature, p)
    if share:
        top = 0.0
        for i in range(n):
            p[i] = (1 - share) * p[i] + share / n
            top = max(top, p[i])
        for i in range(n):
            lag[i] = temperature * log(top / p[i])
    tally[0], tally[1], tally[2], tally[3] = rounds, tally[1] + (common + expected), 0.0 - best, gaps
    tally[4], tally[5], tally[6], tally[7] = temperature, shared, complexity, tally[7] + spread * spread


@kernel
def play(
    rules: Any, state: Any, rows: Any, played: Any, tallies: Any, slope: Any, outcomes: Any, forecasts: Any
) -> None:
    """Learn from each row of losses, and keep a record if `played` and `tallies` have room for one.

    Given `outcomes`, the rows are predictions. Each expert then loses what the tangent to the loss at the forecast
    says of its prediction, and `slope` is the loss's callback.
    """
    p, _, _, tally, losses = state
    for t in range(len(rows)):
        row, forecast, steepness = rows[t], 0.0, 1.0
        if len(outcomes):
            low = high = row[0]
            for i in range(len(p)):
                forecast += p[i] * row[i]
                low, high = min(low, row[i]), max(high, row[i])
            forecasts[t] = forecast = min(max(forecast, low), high)  # rounding must not miss experts who all agree
            call(slope[0], (pointer(slope[1], 0), pointer(outcomes, t), pointer(forecasts, t), pointer(losses, 0)))
            steepness = losses[0]
        for i in range(len(p)):
            losses[i] = steepness * (row[i] - forecast)
        if len(played):
            for i in range(len(p)):
                played[t, i] = p[i]
        _learn(rules, state)
        if len(tallies):
            for k in range(len(tally)):
                tallies[t, k] = tally[k]
