"""Recursive least squares, in Potter's square-root form.

The inverse P of the inputs' weighted Gram matrix is kept as S, with P = SSᴴ, so that rounding cannot make it
indefinite. Forgetting multiplies P without limit in each direction that the input leaves out, as a pure tone leaves
out all but two. Where that goes too far, the filter is told that a weight is what it already is, which shrinks P and
moves nothing. But if the cause is an input that leaps far above all that is remembered of it, as after a fade, its
weight was fitted to next to nothing and may be huge. The filter is then told that the weight is zero.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from talweg.compiler.jit import kernel, loop
from talweg.filters.base import SILENCE, Filter, State, Window, squared
from talweg.maths.schedules import check_range

#: The most that Pⱼⱼ may be, in units of what it would be if no other input resembled input j.
INFLATION = 1e12
#: The automatic ridge on a weight, as a part of the square of its first input.
RIDGE = 0.01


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


@kernel
def adapt(state: Any, window: Any, desired: Any, output: Any, forgetting: float, f: Any, gain: Any) -> None:
    (w, _, tally, S), (line, first, stride) = state, window
    power, spread, taps = tally[0], tally[1], len(w)
    for t in range(len(desired)):
        x = line[first + t * stride :]
        y, heard = 0 * desired[t], False
        for i in range(taps):
            square, leap = squared(x[i]), False
            if square > SILENCE:
                if not power[i]:  # the automatic ridge waits for this input's scale
                    spread[i] = 1 / (RIDGE * square)
                    S[i, i] = math.sqrt(spread[i])
                leap = square > INFLATION * power[i]
                power[i], heard = forgetting * power[i] + square, True
            if spread[i] * power[i] > INFLATION:
                _anchor(S, w, i, 0 * w[i] if leap else w[i], INFLATION / 100 / power[i], f, gain, spread)
        for j in range(taps):
            y += w[j] * x[j]
        output[t] = y
        if not heard:  # silence says nothing new, so nothing is forgotten
            continue
        for j in range(taps):
            f[j] = 0
        for i in range(taps):
            row, xi = S[i], x[i]
            for j in range(taps):
                f[j] += (xi * row[j]).conjugate()
        _observe(S, f, forgetting, 1 / forgetting, gain, spread)
        error = desired[t] - y
        for j in range(taps):
            w[j] += gain[j] * error


@dataclass(eq=False)
class RLS(Filter):
    """After k samples the weights minimise Σλᵏ⁻ᵗ|dₜ − xₜᵀw|² + λᵏδ‖w − start‖².

    λ is `forgetting`, which gives a memory of about 1/(1 − λ) samples, and δ is `ridge`. If that is None, each weight
    has its own: a hundredth of the square of its first input that is not zero. A sample whose inputs are all zero is
    not counted.

    >>> f = RLS(taps=1, ridge=1)
    >>> f.run([1, 1, 1], [4, 4, 4])[0].round(2), f.weights.round(2)
    (array([0.  , 2.  , 2.67]), array([3.]))

    Plackett (1950), Some theorems in least squares.
    """

    most_taps: ClassVar[int] = 4096

    forgetting: float = 1.0
    ridge: float | None = None

    def _check(self) -> None:
        check_range(self, "forgetting", 0.01, 1, "[]")
        if self.ridge is not None:
            check_range(self, "ridge", SILENCE, 1 / SILENCE, "[]")

    def _memory(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        power, spread = (0.0, 0.0) if self.ridge is None else (float(self.ridge), 1 / float(self.ridge))
        return np.outer([power, spread], np.ones(self.taps)), math.sqrt(spread) * np.eye(self.taps)

    def _adapt(self, state: State, window: Window, desired: np.ndarray, output: np.ndarray, at: int) -> None:
        adapt(state, window, desired, output, float(self.forgetting), *np.empty((2, len(state.weights)), output.dtype))
