"""Recursive least squares, in Potter's square-root form.

The inverse P of the inputs' weighted Gram matrix is kept as S, with P = SSᴴ, so that rounding cannot make it
indefinite. Forgetting multiplies P without limit in each direction that the input leaves out, as a pure tone leaves
out all but two. Where that goes too far, the filter is told that a weight is what it already is, which shrinks P and
moves nothing. But if the cause is an input that leaps far above all that is remembered of it, as after a fade, its
weight was fitted to next to nothing and may be huge. The filter is then told that the weight is its start.

With about as many samples as taps, least squares fits the noise exactly and its next output is wild. The automatic
ridge is therefore raised, a step at a time, for as long as an output would be both too loud and lost in noise.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from talweg.compiler.jit import kernel, loop
from talweg.filters.base import SHRIEK, SILENCE, Filter, FilterState, Window, squared
from talweg.inputs import check_range

#: The most that Pⱼⱼ may be, in units of what it would be if no other input resembled input j.
INFLATION = 1e12
#: The automatic ridge on a weight, as a part of the square of its first input.
RIDGE = 0.01
#: It is laid on again when the square of an input is this many times the sum of those remembered,
#: if the weight is vague: its squared distance from its start is within this many of its variances.
LEAP, VAGUE = 25, 25


@loop
def _observe(S: Any, f: Any, noise: float, growth: float, gain: Any, spread: Any) -> None:
    """P ← growth × (P − ggᴴ/(noise + ‖f‖²)), where g = Sf. Leaves g/(noise + ‖f‖²) in `gain`, and Pⱼⱼ in `spread`."""
    total = noise
    for j in range(len(f)):
        total += squared(f[j])
    shrink, scale = 1 / (total + math.sqrt(total) * math.sqrt(noise)), math.sqrt(growth)
    for i in range(len(f)):
        row, g, norm = S[i], 0 * f[0], 0.0
        for j in range(len(f)):
            g += row[j] * f[j]
        pull = g * shrink * scale
        for j in range(len(f)):
            row[j] = scale * row[j] - pull * f[j].conjugate()
            norm += squared(row[j])
        gain[i], spread[i] = g * (1 / total), norm


@loop
def _anchor(S: Any, w: Any, i: int, value: Any, noise: float, f: Any, gain: Any, spread: Any) -> None:
    """Observe that weight i is `value`. Its own row and weight are set anew, as a subtraction could cancel them."""
    miss, root = w[i] - value, math.sqrt(noise) / math.sqrt(noise + spread[i])
    for j in range(len(w)):
        f[j] = S[i, j].conjugate()
    _observe(S, f, noise, 1.0, gain, spread)
    for j in range(len(w)):
        w[j] -= gain[j] * miss
        S[i, j] = f[j].conjugate() * root
    w[i] = value + miss * root * root


@loop
def _predict(S: Any, w: Any, x: Any, f: Any) -> tuple[Any, float]:
    """The output, and its variance in units of the noise's. Leaves Sᴴx̄ in `f`."""
    y, leverage = 0 * w[0], 0.0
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
    (w, start, _, tally, S), (line, first, stride) = state, window
    taps = len(w)
    # The errors' mean square, their faded and their plain count, and the largest square of a target less the start's.
    mean_square, worth, count, loudest = tally[0], tally[1], tally[2], tally[3]
    power, spread = tally[4 : 4 + taps], tally[4 + taps :]
    for t in range(len(desired)):
        x = line[first + t * stride :]
        plain, heard, leapt = 0 * desired[t], False, False
        doubt = VAGUE * mean_square if count >= taps else math.inf  # so few errors say nothing of the noise
        for i in range(taps):
            square, value, noise = squared(x[i]), w[i], 0.0
            plain += start[i] * x[i]
            if square > SILENCE:
                if not power[i]:  # the automatic ridge waits for this input's scale
                    spread[i] = 1 / (RIDGE * square)
                    S[i, i] = math.sqrt(spread[i])
                vague = auto and squared(w[i] - start[i]) <= doubt * spread[i]
                if power[i] and square > (LEAP if vague else INFLATION) * power[i]:
                    value, noise = start[i], 1 / (RIDGE * square) if auto else 0.0
                leapt |= square > LEAP * power[i] > 0
                power[i], heard = forgetting * power[i] + square, True
            if noise or spread[i] * power[i] > INFLATION:
                _anchor(S, w, i, value, noise if noise else INFLATION / 100 / power[i], f, gain, spread)
        if not heard:  # silence says nothing new, so nothing is forgotten
            output[t] = 0
            continue
        (y, leverage), ridge = _predict(S, w, x, f), RIDGE
        while auto and ridge < 1 and SHRIEK * loudest < squared(y - plain) <= doubt * leverage:
            for i in range(taps):
                if power[i]:
                    _anchor(S, w, i, start[i], 1 / (ridge * power[i]), f, gain, spread)
            (y, leverage), ridge = _predict(S, w, x, f), 4 * ridge
        output[t], loudest = y, max(loudest, squared(desired[t] - plain))
        _observe(S, f, forgetting, 1 / forgetting, gain, spread)
        error = desired[t] - y
        if not leapt:  # this error would make the weights that the leap has yet to reach look vague
            worth, count = forgetting * worth + 1, count + 1
            mean_square += (squared(error) - mean_square) / worth
        for j in range(taps):
            w[j] += gain[j] * error
    tally[0], tally[1], tally[2], tally[3] = mean_square, worth, count, loudest


@dataclass(eq=False)
class RLS(Filter):
    """After k samples the weights minimise Σλᵏ⁻ᵗ|dₜ − xₜᵀw|² + λᵏδ‖w − start‖².

    λ is `forgetting`, which gives a memory of about 1/(1 − λ) samples, and δ is `ridge`. If that is None, each weight
    has its own: a hundredth of the square of its first input that is not zero, and of any that dwarfs all those
    remembered while the weight is lost in noise. It is raised if noise would make the output shriek. A sample whose
    inputs are all zero is not counted.

    >>> f = RLS(taps=1, ridge=1)
    >>> f.run([1, 1, 1], [4, 4, 4])[0].round(2), f.weights.round(2)
    (array([0.  , 2.  , 2.67]), array([3.]))

    Plackett (1950), Some theorems in least squares.
    """

    _most_taps: ClassVar[int] = 4096

    forgetting: float = 1.0
    ridge: float | None = None

    def _check(self) -> None:
        check_range(self, "forgetting", 0.01, 1, "[]")
        if self.ridge is not None:
            check_range(self, "ridge", SILENCE, 1 / SILENCE, "[]")

    def _memory(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        power, spread = (0.0, 0.0) if self.ridge is None else (float(self.ridge), 1 / float(self.ridge))
        return np.repeat([0, power, spread], [4, self.taps, self.taps]), math.sqrt(spread) * np.eye(self.taps)

    def _adapt(self, state: FilterState, window: Window, desired: np.ndarray, output: np.ndarray, at: int) -> None:
        f, gain = np.empty((2, len(state.weights)), output.dtype)
        adapt(state, window, desired, output, float(self.forgetting), self.ridge is None, f, gain)
