"""A filter's stable range and excess error on given signals: as theory predicts them, and as runs measure them."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.linalg import toeplitz

from talweg.errors import InputError
from talweg.filters import prediction
from talweg.filters.base import SILENCE, Filter, squared
from talweg.filters.lms import LMS, NLMS, Divisor, FilterDiverged, GradientFilter
from talweg.filters.rls import RLS
from talweg.maths.estimation import Wiener

#: The covariance has taps² entries, and its eigenvalues take some seconds at this size.
MAX_TAPS = 4096
#: With fewer samples for each tap, the best fixed filter would mostly fit the noise.
MIN_SAMPLES_PER_TAP = 4
#: The measured stable rate is sought within this factor of the predicted one, and to 1%.
SEARCH_RANGE, SEARCH_RATIO = 1e6, 1.01
#: A run is unstable if its mean squared error is this many times that of a filter that does not adapt.
UNSTABLE = 100


@dataclass(frozen=True)
class Analysis:
    """What theory predicts of a filter on some signals, beside what a run measured.

    Parameters
    ----------
    name : str
        The filter's class, and the settings that are not its defaults.
    wiener : Wiener
        The best fixed filter for these signals. Its `minimum` is J*.
    predicted_stable_rate, measured_stable_rate : float or None
        Constant rates below this are stable. RLS has no rate, and None here.
    predicted_excess, measured_excess : float
        The mean squared error less J*, over the second half of the samples. Infinite if the filter diverges.
    predicted_curve, measured_curve : ndarray
        E|e|² and |e|² at each sample.
    """

    name: str
    wiener: Wiener = field(repr=False)
    predicted_stable_rate: float | None
    measured_stable_rate: float | None
    predicted_excess: float
    measured_excess: float
    predicted_curve: np.ndarray = field(repr=False)
    measured_curve: np.ndarray = field(repr=False)

    def __str__(self) -> str:
        rows = [("excess error", self.predicted_excess, self.measured_excess)]
        if self.predicted_stable_rate and self.measured_stable_rate:
            rows.insert(0, ("stable below rate", self.predicted_stable_rate, self.measured_stable_rate))
        lines = [f"{self.name}: the least possible error is {self.wiener.minimum:.3g}", f"{'predicted':>29}   measured"]
        return "\n".join(lines + [f"{name:18}{theory:11.3g}{seen:11.3g}" for name, theory, seen in rows])


def analyze(filter: Filter, signal: Any, desired: Any) -> Analysis:
    """Run a fresh filter with the settings of this one, and set theory beside what it did.

    Parameters
    ----------
    filter : LMS, NLMS or RLS
        It is not changed.
    signal, desired : array
        As for the filter's `run`.

    Returns
    -------
    Analysis
        The stable range and the excess error, predicted and measured.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> found = analyze(LMS(32, rate=0.08), random.normal(size=(20_000, 32)), random.normal(size=20_000))
    >>> round(found.predicted_stable_rate, 2), round(found.measured_stable_rate, 2), found.measured_excess
    (0.06, 0.06, inf)
    """
    if not isinstance(filter, LMS | NLMS | RLS):
        raise InputError(f"analyze needs an LMS, NLMS or RLS filter, not {filter!r}")
    if filter.taps > MAX_TAPS:
        raise InputError(f"analyze forms a square matrix and takes at most {MAX_TAPS:,} taps, not {filter.taps:,}")
    x, d, _ = filter._checked_signals(signal, desired)
    needed = MIN_SAMPLES_PER_TAP * filter.taps
    if len(d) < needed:
        raise InputError(f"analyze needs at least {needed} samples, four for each tap, and has {len(d)}")
    if squared(x).max() <= SILENCE:
        raise InputError("signal is silent, so there is nothing to analyze")
    fresh = replace(filter)
    wiener = _wiener(x, d, filter.taps)
    best_errors = d - _fixed_output(x, wiener.weights)
    # E|d|² − pᴴw* would lose a small minimum to rounding.
    wiener = replace(wiener, minimum=float(squared(best_errors).mean()))
    predicted_rate = measured_rate = None
    if isinstance(fresh, RLS):
        excess = prediction.rls_excess(wiener, fresh.weights, len(d), fresh.forgetting)
    else:
        excess, predicted_rate = _lms_theory(fresh, wiener, len(d), np.iscomplexobj(x))
        measured_rate = _measured_stable_rate(fresh, x, d, predicted_rate)
    errors = _errors(fresh, x, d)
    late = slice(len(d) // 2, None)
    return Analysis(
        name=_name(filter),
        wiener=wiener,
        predicted_stable_rate=predicted_rate,
        measured_stable_rate=measured_rate,
        predicted_excess=float(excess[late].mean()),
        # Taking the best filter's error away first, and squaring after, leaves out nearly all of the noise.
        measured_excess=float(squared(errors - best_errors)[late].mean()),
        predicted_curve=wiener.minimum + excess,
        measured_curve=squared(errors),
    )


def _lms_theory(filter: LMS | NLMS, wiener: Wiener, count: int, is_complex: bool) -> tuple[np.ndarray, float]:
    """The predicted excess error at each sample, and the predicted stable rate."""
    divisor = filter._divisor()
    mean_divisor = divisor.constant + (divisor.of_energy + divisor.of_trace) * wiener.eigenvalues.sum()
    rates = filter._rates(0, count) / mean_divisor
    if isinstance(filter, NLMS):
        square_variance = 0
        stable_rate = 2.0
    else:
        square_variance = 1 if is_complex else 2
        stable_rate = prediction.stable_rate(wiener.eigenvalues, square_variance)
    return prediction.lms_excess(wiener, filter.weights, rates, square_variance, filter.leakage), stable_rate


class _ConstantRateFilter(GradientFilter):
    """LMS or NLMS at any constant rate, even one that NLMS refuses."""

    divisor = Divisor(constant=1.0)

    def _divisor(self) -> Divisor:
        return self.divisor


def _measured_stable_rate(filter: LMS | NLMS, x: np.ndarray, d: np.ndarray, guess: float) -> float:
    """By bisection. Infinite if no rate in the range of the search is unstable."""
    trial = _ConstantRateFilter(filter.taps, rate=0.0, leakage=filter.leakage, start=filter.weights)
    if isinstance(filter, NLMS):
        trial.divisor = filter._divisor()
    ceiling = UNSTABLE * squared(d - _fixed_output(x, trial.weights)).mean() + SILENCE
    low, high = guess / SEARCH_RANGE, guess * SEARCH_RANGE
    while high > SEARCH_RATIO * low:
        trial.rate = middle = math.sqrt(low) * math.sqrt(high)
        trial.reset()
        if squared(_errors(trial, x, d)).mean() <= ceiling:
            low = middle
        else:
            high = middle
    return low if high < guess * SEARCH_RANGE else math.inf


def _name(filter: Filter) -> str:
    given = (each.name for each in fields(filter) if each.repr and getattr(filter, each.name) != each.default)
    return f"{type(filter).__name__}({', '.join(f'{name}={getattr(filter, name)}' for name in given)})"


def _errors(filter: Filter, x: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Infinite from the sample at which the filter diverges."""
    try:
        return filter.run(x, d)[1]
    except FilterDiverged as stop:
        _, errors = filter.run(x[: stop.sample], d[: stop.sample])
        return np.append(errors, np.full(len(d) - stop.sample, np.inf))


def _fixed_output(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return x @ weights if x.ndim == 2 else np.convolve(x, weights)[: len(x)]


def _wiener(x: np.ndarray, d: np.ndarray, taps: int) -> Wiener:
    if x.ndim == 2:
        return Wiener.from_samples(x, d)
    # The rows of a delay line are never formed. Had it run on until it was empty, their Gram matrix would be
    # Toeplitz, so take the rows of that tail away from that matrix.
    lags = np.correlate(np.pad(x, (0, taps - 1)), x)
    cross = np.correlate(np.pad(d, (0, taps - 1)), x)
    tail = toeplitz(np.zeros(taps), np.append(0, x[:-taps:-1]))
    gram = toeplitz(lags) - tail.conj().T @ tail
    return Wiener.from_moments(gram / len(x), cross / len(x), squared(d).mean())
