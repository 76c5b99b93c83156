"""Recursive least squares, in Potter's square-root form.

The inverse P of the inputs' weighted Gram matrix is kept as S, with P = SSᴴ, so that rounding cannot make it
indefinite. Forgetting multiplies P without limit in each direction that the input leaves out, as a pure tone leaves
out all but two. That is covariance wind-up. Where it goes too far, the filter gets a pseudo-observation that a
weight is what it already is, which shrinks P and moves nothing. But if the cause is an input that jumps far above all
that is remembered of it, as after a fade, its weight was fitted to next to nothing and may be huge. The
pseudo-observation is then that the weight is its start.

With about as many samples as taps, least squares fits the noise exactly and its next output is wild. The automatic
ridge is therefore raised, a step at a time, for as long as an output would be both too loud and lost in noise.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from talweg.compiler.jit import kernel, loop
from talweg.filters.base import MAX_OUTPUT_POWER, SILENCE, Filter, FilterState, Window, squared
from talweg.inputs import check_range

#: The largest variance inflation factor: Pⱼⱼ in units of what it would be if no other input resembled input j. The
#: square root then keeps ten of a float's sixteen digits.
MAX_INFLATION = 1e12
#: A pseudo-observation brings it back to this, so that it is not needed again at once.
RESET_INFLATION = MAX_INFLATION / 100
#: The automatic ridge on a weight, as a part of the square of its first input. One sample outweighs it.
RIDGE = 0.01
#: While an output is wild, the ridge grows by this factor, which reaches the inputs' own power in four steps.
RIDGE_GROWTH = 4
#: The ridge is laid on again when the square of an input is JUMP times the sum of those remembered, if the weight is
#: insignificant: its squared distance from its start is within SIGNIFICANCE of its variances. Both are five sigma.
JUMP, SIGNIFICANCE = 25, 25
#: The places in `FilterState.statistics`: the errors' mean square, their discounted and their plain count, and the
#: largest square of a target less the start's output. From PER_TAP on come each input's discounted power, and then Pⱼⱼ.
MEAN_SQUARE, DISCOUNTED_COUNT, COUNT, PEAK_POWER, PER_TAP = range(5)
#: With less, the memory is a single sample, and P would grow a hundredfold at each.
MIN_FORGETTING = 0.01


@loop
def _potter_update(S: Any, f: Any, noise: float, growth: float, gain: Any, variances: Any) -> None:
    """P ← growth × (P − ggᴴ/(noise + ‖f‖²)), where g = Sf.

    Leaves g/(noise + ‖f‖²) in `gain`, and Pⱼⱼ in `variances`.
    """
    total = noise
    for j in range(len(f)):
        total += squared(f[j])
    shrink = 1 / (total + math.sqrt(total) * math.sqrt(noise))
    scale = math.sqrt(growth)
    for i in range(len(f)):
        row = S[i]
        g = 0 * f[0]
        norm = 0.0
        for j in range(len(f)):
            g += row[j] * f[j]
        factor = g * shrink * scale
        for j in range(len(f)):
            row[j] = scale * row[j] - factor * f[j].conjugate()
            norm += squared(row[j])
        gain[i] = g * (1 / total)
        variances[i] = norm


@loop
def _pseudo_observation(S: Any, w: Any, i: int, value: Any, noise: float, f: Any, gain: Any, variances: Any) -> None:
    """Observe that weight i is `value`. Its own row and weight are set anew, as a subtraction could cancel them."""
    distance = w[i] - value
    root = math.sqrt(noise) / math.sqrt(noise + variances[i])
    for j in range(len(w)):
        f[j] = S[i, j].conjugate()
    _potter_update(S, f, noise, 1.0, gain, variances)
    for j in range(len(w)):
        w[j] -= gain[j] * distance
        S[i, j] = f[j].conjugate() * root
    w[i] = value + distance * root * root


@loop
def _predict(S: Any, w: Any, x: Any, f: Any) -> tuple[Any, float]:
    """The output, and its variance in units of the noise's. Leaves Sᴴx̄ in `f`."""
    y = 0 * w[0]
    leverage = 0.0
    for j in range(len(w)):
        y += w[j] * x[j]
        f[j] = 0
    for i in range(len(w)):
        row, xi = S[i], x[i]
        for j in range(len(w)):
            f[j] += (xi * row[j]).conjugate()
    for j in range(len(w)):
        leverage += squared(f[j])
    return y, leverage


@kernel
def adapt(state: Any, window: Any, desired: Any, output: Any, forgetting: float, auto: bool, f: Any, gain: Any) -> None:
    """`auto` is whether the ridge is automatic. `f` and `gain` are room for a vector each."""
    w, start, _, statistics, S = state
    line, first, stride = window
    taps = len(w)
    mean_square, peak_power = statistics[MEAN_SQUARE], statistics[PEAK_POWER]
    discounted_count, count = statistics[DISCOUNTED_COUNT], statistics[COUNT]
    power, variances = statistics[PER_TAP : PER_TAP + taps], statistics[PER_TAP + taps :]
    for t in range(len(desired)):
        x = line[first + t * stride :]
        start_output = 0 * desired[t]
        silent = True
        jumped = False
        threshold = SIGNIFICANCE * mean_square if count >= taps else math.inf  # so few errors say nothing of the noise
        for i in range(taps):
            square = squared(x[i])
            start_output += start[i] * x[i]
            value = w[i]  # of a pseudo-observation, should there be one
            noise = 0.0
            if square > SILENCE:
                if not power[i]:  # the automatic ridge waits for this input's scale
                    variances[i] = 1 / (RIDGE * square)
                    S[i, i] = math.sqrt(variances[i])
                insignificant = auto and squared(w[i] - start[i]) <= threshold * variances[i]
                if power[i] and square > (JUMP if insignificant else MAX_INFLATION) * power[i]:
                    value = start[i]
                    noise = 1 / (RIDGE * square) if auto else 0.0
                jumped |= square > JUMP * power[i] > 0
                power[i] = forgetting * power[i] + square
                silent = False
            if noise or variances[i] * power[i] > MAX_INFLATION:
                _pseudo_observation(S, w, i, value, noise if noise else RESET_INFLATION / power[i], f, gain, variances)
        if silent:  # silence says nothing new, so nothing is forgotten
            output[t] = 0
            continue
        y, leverage = _predict(S, w, x, f)
        ridge = RIDGE
        while auto and ridge < 1 and MAX_OUTPUT_POWER * peak_power < squared(y - start_output) <= threshold * leverage:
            for i in range(taps):
                if power[i]:
                    _pseudo_observation(S, w, i, start[i], 1 / (ridge * power[i]), f, gain, variances)
            y, leverage = _predict(S, w, x, f)
            ridge *= RIDGE_GROWTH
        output[t] = y
        peak_power = max(peak_power, squared(desired[t] - start_output))
        _potter_update(S, f, forgetting, 1 / forgetting, gain, variances)
        error = desired[t] - y
        if not jumped:  # this error would make the weights that the jump has yet to reach look insignificant
            discounted_count = forgetting * discounted_count + 1
            count += 1
            mean_square += (squared(error) - mean_square) / discounted_count
        for j in range(taps):
            w[j] += gain[j] * error
    statistics[MEAN_SQUARE] = mean_square
    statistics[DISCOUNTED_COUNT] = discounted_count
    statistics[COUNT] = count
    statistics[PEAK_POWER] = peak_power


@dataclass(eq=False)
class RLS(Filter):
    """Recursive least squares: after k samples the weights minimise Σλᵏ⁻ᵗ|dₜ − xₜᵀw|² + λᵏδ‖w − start‖².

    A sample whose inputs are all zero is not counted.

    Parameters
    ----------
    taps : int
        The number of weights.
    forgetting : float
        λ, which gives a memory of about 1/(1 − λ) samples.
    ridge : float, optional
        δ. By default each weight has its own: a hundredth of the square of its first input that is not zero, and of
        any that dwarfs all those remembered while the weight is lost in noise. It is raised if noise would make the
        output burst.
    start : array of shape (taps,), optional
        The first weights. By default they are zero.

    Examples
    --------
    >>> f = RLS(taps=1, ridge=1)
    >>> f.run([1, 1, 1], [4, 4, 4])[0].round(2), f.weights.round(2)
    (array([0.  , 2.  , 2.67]), array([3.]))

    References
    ----------
    Plackett (1950), Some theorems in least squares.
    """

    #: S has taps² entries.
    _max_taps: ClassVar[int] = 4096

    forgetting: float = 1.0
    ridge: float | None = None

    def _check(self) -> None:
        check_range(self, "forgetting", MIN_FORGETTING, 1, "[]")
        if self.ridge is not None:
            check_range(self, "ridge", SILENCE, 1 / SILENCE, "[]")

    def _initial_state(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        power = 0.0 if self.ridge is None else float(self.ridge)
        variance = 1 / power if power else 0.0
        statistics = np.concatenate([np.zeros(PER_TAP), np.full(self.taps, power), np.full(self.taps, variance)])
        return statistics, math.sqrt(variance) * np.eye(self.taps)

    def _adapt(self, state: FilterState, window: Window, desired: np.ndarray, output: np.ndarray, at: int) -> None:
        f, gain = np.empty((2, len(state.weights)), output.dtype)
        adapt(state, window, desired, output, float(self.forgetting), self.ridge is None, f, gain)
