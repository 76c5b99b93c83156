"""A filter's stable range and excess error on given signals: as theory predicts them, and as runs measure them."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.linalg import toeplitz

from talweg.errors import InputError
from talweg.filters import prediction
from talweg.filters.base import SILENCE, Filter, squared
from talweg.filters.lms import LMS, NLMS, Divisor, FilterDiverged, Stepped
from talweg.filters.rls import RLS
from talweg.maths.estimation import Wiener

MAX_TAPS = 4096
#: A run is unstable if its mean squared error is this many times that of a filter that does not adapt.
UNSTABLE = 100


@dataclass(frozen=True)
class Analysis:
    #: The filter's class, and the settings that are not its defaults.
    name: str
    #: The best fixed filter for these signals. Its `minimum` is J*.
    wiener: Wiener = field(repr=False)
    #: Constant rates below this are stable. RLS has no rate, and None here.
    predicted_stable_rate: float | None
    measured_stable_rate: float | None
    #: The mean squared error less J*, over the second half of the samples. Infinite if the filter diverges.
    predicted_excess: float
    measured_excess: float
    #: E|e|² and |e|² at each sample.
    predicted_curve: np.ndarray = field(repr=False)
    measured_curve: np.ndarray = field(repr=False)

    def __str__(self) -> str:
        rows = [("excess error", self.predicted_excess, self.measured_excess)]
        if self.predicted_stable_rate and self.measured_stable_rate:
            rows.insert(0, ("stable below rate", self.predicted_stable_rate, self.measured_stable_rate))
        lines = [f"{self.name}: the least possible error is {self.wiener.minimum:.3g}", f"{'predicted':>29}   measured"]
        return "\n".join(lines + [f"{name:18}{theory:11.3g}{seen:11.3g}" for name, theory, seen in rows])


def analyze(filter: Filter, signal: Any, desired: Any) -> Analysis:
    """Run a fresh filter with the settings of this one, which is not changed, and set theory beside what it did.

    >>> random = np.random.default_rng(0)
    >>> found = analyze(LMS(32, rate=0.08), random.normal(size=(20_000, 32)), random.normal(size=20_000))
    >>> round(found.predicted_stable_rate, 2), round(found.measured_stable_rate, 2), found.measured_excess
    (0.06, 0.06, inf)
    """
    if not isinstance(filter, LMS | NLMS | RLS):
        raise InputError(f"analyze needs an LMS, NLMS or RLS filter, not {filter!r}")
    if filter.taps > MAX_TAPS:
        raise InputError(f"analyze forms a square matrix and takes at most {MAX_TAPS:,} taps, not {filter.taps:,}")
    x, d, _ = filter._paired(signal, desired)
    if len(d) < 4 * filter.taps:
        raise InputError(f"analyze needs at least {4 * filter.taps} samples, four for each tap, and has {len(d)}")
    if squared(x).max() <= SILENCE:
        raise InputError("signal is silent, so there is nothing to analyze")
    fresh, wiener = replace(filter), _wiener(x, d, filter.taps)
    start, least = fresh.weights, d - _fixed(x, wiener.weights)
    wiener = replace(wiener, minimum=float(squared(least).mean()))  # E|d|² − pᴴw* loses a small minimum to rounding
    predicted_rate = measured_rate = None
    if isinstance(fresh, RLS):
        excess = prediction.rls_excess(wiener, start, len(d), fresh.forgetting)
    else:
        trace, divisor = wiener.eigenvalues.sum(), fresh._divisor()
        surplus = 0 if isinstance(fresh, NLMS) else 1 if np.iscomplexobj(x) else 2
        rates = fresh._rates(0, len(d)) / (divisor.constant + (divisor.of_energy + divisor.of_trace) * trace)
        excess = prediction.lms_excess(wiener, start, rates, surplus, fresh.leakage)
        predicted_rate = 2.0 if isinstance(fresh, NLMS) else prediction.stable_rate(wiener.eigenvalues, surplus)
        held = _Trial(fresh.taps, 0.0, fresh.leakage, start=start)
        held.divisor = divisor if isinstance(fresh, NLMS) else held.divisor
        measured_rate = held.stable_rate(x, d, predicted_rate)
    errors, late = _errors(fresh, x, d), slice(len(d) // 2, None)
    # Taking the best filter's error away first, and squaring after, leaves out nearly all of the noise.
    measured = squared(errors - least)[late].mean()
    figures = predicted_rate, measured_rate, float(excess[late].mean()), float(measured)
    return Analysis(_name(filter), wiener, *figures, wiener.minimum + excess, squared(errors))


class _Trial(Stepped):
    """LMS or NLMS at any constant rate, even one that NLMS refuses."""

    divisor = Divisor(constant=1.0)

    def _divisor(self) -> Divisor:
        return self.divisor

    def stable_rate(self, x: np.ndarray, d: np.ndarray, guess: float) -> float:
        """By bisection, to 1%. Infinite if no rate within a factor of a million of the guess is unstable."""
        ceiling = UNSTABLE * squared(d - _fixed(x, self.weights)).mean() + SILENCE
        low, high = guess / 1e6, guess * 1e6
        while high > 1.01 * low:
            self.rate = math.sqrt(low) * math.sqrt(high)
            self.reset()
            low, high = (self.rate, high) if squared(_errors(self, x, d)).mean() <= ceiling else (low, self.rate)
        return low if high < guess * 1e6 else math.inf


def _name(filter: Filter) -> str:
    given = (each.name for each in fields(filter) if each.repr and getattr(filter, each.name) != each.default)
    return f"{type(filter).__name__}({', '.join(f'{name}={getattr(filter, name)}' for name in given)})"


def _errors(filter: Filter, x: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Infinite from the sample at which the filter diverges."""
    try:
        return filter.run(x, d)[1]
    except FilterDiverged as stop:
        return np.append(filter.run(x[: stop.sample], d[: stop.sample])[1], np.full(len(d) - stop.sample, np.inf))


def _fixed(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return x @ weights if x.ndim == 2 else np.convolve(x, weights)[: len(x)]


def _wiener(x: np.ndarray, d: np.ndarray, taps: int) -> Wiener:
    if x.ndim == 2:
        return Wiener.from_samples(x, d)
    # The rows of a delay line are never formed. Had it run on until it was empty, their Gram matrix would be
    # Toeplitz, so take the rows of that tail away from that matrix.
    lags, cross = (np.correlate(np.pad(each, (0, taps - 1)), x) for each in (x, d))
    tail = toeplitz(np.zeros(taps), np.append(0, x[:-taps:-1]))
    gram = toeplitz(lags) - tail.conj().T @ tail
    return Wiener.from_moments(gram / len(x), cross / len(x), squared(d).mean())
