"""Least mean squares, plain and normalised. Both take w ← (1 − leakage)w + μex̄, and differ only in μ."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.compiler.jit import kernel
from talweg.errors import InputError
from talweg.filters.base import MAX_OUTPUT_POWER, SILENCE, Filter, FilterState, Window, squared
from talweg.inputs import check_entries, check_range
from talweg.legacy import moved_names
from talweg.maths.schedules import Pace, Plateau, Rate

__getattr__ = moved_names(__name__)

#: μ tr Σ at the automatic step, which settles about a ninth above the least possible error.
AUTOMATIC_RATE = 0.2
#: tr Σ is the mean of ‖x‖² over about this many samples that are not silent, and so many more for each tap. That
#: outlasts the filter's own time constant, so the step does not follow every change of loudness.
TRACE_MEMORY, TRACE_MEMORY_PER_TAP = 10_000, 10
#: No sample counts for more than this many times that mean, so that one spike cannot stall the filter.
MAX_SPIKE = 30
#: An error whose square is this many times that of anything asked for has diverged.
DIVERGED_POWER = 1e12
#: NLMS's automatic ε as a part of tr Σ. It changes a usual step by only that much, and still bounds one in a pause.
AUTOMATIC_EPSILON = 0.01
#: The places in `FilterState.statistics`: tr Σ and the number of samples behind it, the largest power that an output
#: has had reason to reach, ‖start‖², and Σ(|d|²/2 − |e|²), which is positive once the filter halves the error.
TRACE, TRACE_SAMPLES, PEAK_POWER, START_GAIN, BENEFIT = range(5)


class Divisor(NamedTuple):
    """μ = rate/max(constant + of_energy × ‖x‖² + of_trace × tr Σ, guard × ‖x‖²)"""

    constant: float = 0.0
    of_energy: float = 0.0
    of_trace: float = 0.0
    guard: float = 0.0


@kernel
def adapt(state: Any, window: Any, desired: Any, output: Any, rates: Any, divisor: Any, retention: float) -> int:
    """Returns the number of the sample at which the filter diverged, or −1. `retention` is 1 − leakage."""
    w, start, _, statistics, _ = state
    line, first, stride = window
    constant, of_energy, of_trace, guard = divisor
    taps = len(w)
    trace, trace_samples = statistics[TRACE], statistics[TRACE_SAMPLES]
    peak_power, start_gain, benefit = statistics[PEAK_POWER], statistics[START_GAIN], statistics[BENEFIT]
    zero = 0 * desired[0]  # real or complex, as the signals are
    # Each sample's update shares a pass over w with the next one's output. The first update and last output are idle.
    x = line[first:]
    scaled_error = zero
    decay = 1.0
    for t in range(len(desired) + 1):
        previous = x
        x = line[first + min(t, len(desired) - 1) * stride :]
        y = zero
        energy = 0.0
        for j in range(taps):
            moved = decay * w[j] + scaled_error * previous[j].conjugate()
            y += moved * x[j]
            energy += squared(x[j])
            w[j] = moved
        if t == len(desired):
            break
        peak_power = max(peak_power, start_gain * energy)
        # A step scaled to a faint opening fits noise with huge weights, which would burst when the signal arrives.
        if of_trace and benefit <= 0 and squared(y) > MAX_OUTPUT_POWER * peak_power:
            y = zero
            for j in range(taps):
                w[j] = start[j]
                y += w[j] * x[j]
        output[t] = y
        error = desired[t] - y
        step = 0.0
        if energy > SILENCE:
            trace_samples = min(trace_samples + 1, TRACE_MEMORY + TRACE_MEMORY_PER_TAP * taps)
            clipped = min(energy, MAX_SPIKE * trace) if trace else energy
            trace += (clipped - trace) / trace_samples
            step = rates[t] / max(constant + of_energy * energy + of_trace * trace, guard * energy)
            benefit += squared(desired[t]) / 2 - squared(error)
        peak_power = max(peak_power, squared(desired[t]))
        # A step multiplies this sample's error by 1 − μ‖x‖², so only one with μ‖x‖² > 2 can diverge.
        if step * energy > 2 and not squared(error * (1 - step * energy)) <= DIVERGED_POWER * peak_power:
            statistics[TRACE] = energy if energy > MAX_SPIKE * trace else trace  # for the advice in the message
            return t
        scaled_error = step * error
        decay = retention
    statistics[TRACE] = trace
    statistics[TRACE_SAMPLES] = trace_samples
    statistics[PEAK_POWER] = peak_power
    statistics[BENEFIT] = benefit
    return -1


class FilterDiverged(InputError):
    """The step is too long for the signal."""

    #: Where in the block it happened.
    sample = 0


@dataclass(eq=False)
class GradientFilter(Filter):
    """A filter that takes a gradient step on each sample's squared error."""

    rate: Rate | None = None
    leakage: float = 0.0

    def _check(self) -> None:
        check_range(self, "leakage", 0, 1, "[)")
        if isinstance(self.rate, Plateau):
            raise InputError("a filter has no objective for Plateau to watch: use a schedule that is fixed in advance")
        if not (self.rate is None or callable(self.rate)):
            check_range(self, "rate", 0, ends="[)")

    def _initial_state(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        statistics = np.zeros(BENEFIT + 1)
        statistics[START_GAIN] = squared(weights).sum()
        return statistics, np.empty((0, 0))

    def _rates(self, done: int, count: int) -> np.ndarray:
        if callable(self.rate):
            return Pace(self.rate).after(done, count)
        return np.full(count, AUTOMATIC_RATE if self.rate is None else self.rate, float)

    def _divisor(self) -> Divisor:
        raise NotImplementedError

    def _adapt(self, state: FilterState, window: Window, desired: np.ndarray, output: np.ndarray, at: int) -> None:
        rates = self._rates(self.samples + at, len(desired))
        t = adapt(state, window, desired, output, rates, self._divisor(), 1 - float(self.leakage))
        if t >= 0:
            stable = 2 / 3 / state.statistics[TRACE]  # the mean square is stable below this for any Gaussian input
            error = FilterDiverged(
                f"the filter diverged at sample {at + t} of this block, and is as it was before the block. Its rate "
                f"was {rates[t]:.3g}: at this signal's power keep it below about {stable:.3g}, "
                "or let rate=None choose it"
            )
            error.sample = at + t
            raise error


@dataclass(eq=False)
class LMS(GradientFilter):
    """Least mean squares: e = d − xᵀw; w ← (1 − leakage)w + μex̄.

    Parameters
    ----------
    taps : int
        The number of weights.
    rate : float or schedule, optional
        μ, or a schedule of it over the samples. By default it is 0.2/tr Σ, where tr Σ is a running mean of ‖x‖², and
        never exceeds 1/‖x‖², so that a sudden loud passage cannot upset the filter.
    leakage : float
        The part of each weight that is lost in a sample.
    start : array of shape (taps,), optional
        The first weights. By default they are zero.

    Examples
    --------
    >>> f = LMS(taps=2, rate=0.5)
    >>> f.run([1, 1], [2, 2]), f.weights
    ((array([0., 1.]), array([2., 1.])), array([1.5, 0.5]))

    References
    ----------
    Widrow and Hoff (1960), Adaptive switching circuits.
    """

    def _divisor(self) -> Divisor:
        return Divisor(of_trace=1.0, guard=AUTOMATIC_RATE) if self.rate is None else Divisor(constant=1.0)


@dataclass(eq=False)
class NLMS(GradientFilter):
    """Normalised least mean squares: e = d − xᵀw; w ← (1 − leakage)w + μex̄/(ε + ‖x‖²).

    Parameters
    ----------
    taps : int
        The number of weights.
    rate : float or schedule, optional
        μ, below 2. By default it is 0.2.
    leakage : float
        The part of each weight that is lost in a sample.
    epsilon : float, optional
        ε. By default it is a hundredth of the running mean of ‖x‖², which has no units of its own and keeps noise in a
        pause from throwing the weights off.
    start : array of shape (taps,), optional
        The first weights. By default they are zero.

    Examples
    --------
    >>> f = NLMS(taps=1, rate=1, epsilon=0)
    >>> f.run([1000, 1000], [3000, 3000])[1], f.weights
    (array([3000.,    0.]), array([3.]))

    References
    ----------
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
        if self.epsilon is None:
            return Divisor(of_energy=1.0, of_trace=AUTOMATIC_EPSILON)
        return Divisor(constant=float(self.epsilon), of_energy=1.0)
