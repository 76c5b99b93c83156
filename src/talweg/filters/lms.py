"""Least mean squares, plain and normalised. Both take w ← (1 − leakage)w + μex̄, and differ only in μ."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.compiler.jit import kernel
from talweg.errors import InputError
from talweg.filters.base import SHRIEK, SILENCE, Filter, FilterState, Window, squared
from talweg.inputs import check_entries, check_range
from talweg.legacy import moved_names
from talweg.maths.schedules import Pace, Plateau, Rate

__getattr__ = moved_names(__name__)

#: μ tr Σ at the automatic step, which settles about a ninth above the least possible error.
AUTOMATIC = 0.2
#: tr Σ is the mean of ‖x‖² over about this many samples that are not silent, and ten more for each tap.
MEMORY = 10_000
#: No sample counts for more than this many times that mean, so that one spike cannot stall the filter.
SPIKE = 30
#: An error whose square is this many times that of anything asked for has diverged.
RUNAWAY = 1e12


class Divisor(NamedTuple):
    """μ = rate/max(constant + of_energy × ‖x‖² + of_trace × tr Σ, guard × ‖x‖²)"""

    constant: float = 0.0
    of_energy: float = 0.0
    of_trace: float = 0.0
    guard: float = 0.0


@kernel
def adapt(state: Any, window: Any, desired: Any, output: Any, rates: Any, divisor: Any, keep: float) -> int:
    """Returns the number of the sample at which the filter diverged, or −1."""
    (w, start, _, tally, _), (line, first, stride) = state, window
    (constant, of_energy, of_trace, guard), taps = divisor, len(w)
    trace, heard, loudest, gain, merit = tally[0], tally[1], tally[2], tally[3], tally[4]
    # Each sample's update shares a pass over w with the next one's output. The first update and last output are idle.
    x, push, kept = line[first:], 0 * desired[0], 1.0
    for t in range(len(desired) + 1):
        previous, x = x, line[first + min(t, len(desired) - 1) * stride :]
        y, energy = 0 * desired[0], 0.0
        for j in range(taps):
            moved = kept * w[j] + push * previous[j].conjugate()
            y += moved * x[j]
            energy += squared(x[j])
            w[j] = moved
        if t == len(desired):
            break
        loudest = max(loudest, gain * energy)
        # A step scaled to a faint opening fits noise with huge weights, which would shriek when the signal arrives.
        if of_trace and merit <= 0 and squared(y) > SHRIEK * loudest:
            y = 0 * y
            for j in range(taps):
                w[j] = start[j]
                y += w[j] * x[j]
        output[t], error, step = y, desired[t] - y, 0.0
        if energy > SILENCE:
            heard = min(heard + 1, MEMORY + 10 * taps)
            trace += ((min(energy, SPIKE * trace) if trace else energy) - trace) / heard
            step = rates[t] / max(constant + of_energy * energy + of_trace * trace, guard * energy)
            merit += squared(desired[t]) / 2 - squared(error)
        loudest = max(loudest, squared(desired[t]))
        # A step multiplies this sample's error by 1 − μ‖x‖², so only one with μ‖x‖² > 2 can diverge.
        if step * energy > 2 and not squared(error * (1 - step * energy)) <= RUNAWAY * loudest:
            tally[0] = energy if energy > SPIKE * trace else trace
            return t
        push, kept = step * error, keep
    tally[0], tally[1], tally[2], tally[4] = trace, heard, loudest, merit
    return -1


class FilterDiverged(InputError):
    """The step is too long for the signal."""

    sample = 0


@dataclass(eq=False)
class Stepped(Filter):
    rate: Rate | None = None
    leakage: float = 0.0

    def _check(self) -> None:
        check_range(self, "leakage", 0, 1, "[)")
        if isinstance(self.rate, Plateau):
            raise InputError("a filter has no objective for Plateau to watch: use a schedule that is fixed in advance")
        if not (self.rate is None or callable(self.rate)):
            check_range(self, "rate", 0, ends="[)")

    def _memory(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.array([0, 0, 0, squared(weights).sum(), 0]), np.empty((0, 0))

    def _rates(self, done: int, count: int) -> np.ndarray:
        if callable(self.rate):
            return Pace(self.rate).after(done, count)
        return np.full(count, AUTOMATIC if self.rate is None else self.rate, float)

    def _divisor(self) -> Divisor:
        raise NotImplementedError

    def _adapt(self, state: FilterState, window: Window, desired: np.ndarray, output: np.ndarray, at: int) -> None:
        rates = self._rates(self.samples + at, len(desired))
        t = adapt(state, window, desired, output, rates, self._divisor(), 1 - float(self.leakage))
        if t >= 0:
            error = FilterDiverged(
                f"the filter diverged at sample {at + t} of this block, and is as it was before the block. Its rate "
                f"was {rates[t]:.3g}: at this signal's power keep it below about {2 / 3 / state.tally[0]:.3g}, "
                "or let rate=None choose it"
            )
            error.sample = at + t
            raise error


@dataclass(eq=False)
class LMS(Stepped):
    """e = d − xᵀw; w ← (1 − leakage)w + μex̄.

    μ is `rate`: a number, a schedule over the samples, or None for 0.2/tr Σ. There tr Σ is a running mean of
    ‖x‖², and μ never exceeds 1/‖x‖², so that a sudden loud passage cannot upset the filter.

    >>> f = LMS(taps=2, rate=0.5)
    >>> f.run([1, 1], [2, 2]), f.weights
    ((array([0., 1.]), array([2., 1.])), array([1.5, 0.5]))

    Widrow and Hoff (1960), Adaptive switching circuits.
    """

    def _divisor(self) -> Divisor:
        return Divisor(of_trace=1.0, guard=AUTOMATIC) if self.rate is None else Divisor(constant=1.0)


@dataclass(eq=False)
class NLMS(Stepped):
    """e = d − xᵀw; w ← (1 − leakage)w + μex̄/(ε + ‖x‖²).

    μ is `rate`, a number or a schedule below 2, and 0.2 if None. ε is `epsilon`. If None it is a hundredth of the
    running mean of ‖x‖², which has no units of its own and keeps noise in a pause from throwing the weights off.

    >>> f = NLMS(taps=1, rate=1, epsilon=0)
    >>> f.run([1000, 1000], [3000, 3000])[1], f.weights
    (array([3000.,    0.]), array([3.]))

    Nagumo and Noda (1967), A learning method for system identification.
    """

    epsilon: float | None = None

    def _check(self) -> None:
        super()._check()
        if not (self.rate is None or callable(self.rate)):
            check_range(self, "rate", 0, 2, "[)")
        if self.epsilon is not None:
            check_range(self, "epsilon", 0, math.inf, "[)")

    def _rates(self, done: int, count: int) -> np.ndarray:
        rates = super()._rates(done, count)
        if callable(self.rate):
            check_entries("the schedule's rate", rates.max(), rates.max() >= 2, "below 2, where NLMS is stable")
        return rates

    def _divisor(self) -> Divisor:
        return Divisor(0.0, 1.0, 0.01) if self.epsilon is None else Divisor(float(self.epsilon), 1.0)
