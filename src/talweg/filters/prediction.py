"""What theory expects of a filter whose inputs are Gaussian, and independent from sample to sample.

`square_variance` is the variance of |x|² in units of its squared mean: 2 for a real Gaussian and 1 for a complex one.
It is 0 for NLMS, whose inputs all have one length once they are normalised.
"""

from typing import Any

import numpy as np
from scipy.optimize import brentq

from talweg.compiler.jit import kernel
from talweg.filters.base import squared
from talweg.maths.estimation import Wiener

#: An error this large is about to overflow, and is infinite from there on.
MAX_EXCESS = 1e250


def stable_rate(eigenvalues: np.ndarray, square_variance: float) -> float:
    """The μ at which Σμλⱼ/(2 − square_variance × μλⱼ) reaches 1, and the mean squared error stops being bounded."""
    trace = float(eigenvalues.sum())
    shares = eigenvalues / trace

    def margin(mu: float) -> float:
        return np.sum(mu * shares / (2 - square_variance * mu * shares)) - 1

    highest = 2 / (square_variance + 0.5) / shares.max()  # the top mode alone makes the sum 2 here
    return brentq(margin, 0, highest) / trace


def lms_excess(
    wiener: Wiener, start: np.ndarray, rates: np.ndarray, square_variance: float, leakage: float
) -> np.ndarray:
    """E|e|² − J* at each sample, exactly under the assumptions above."""
    best = np.asarray(wiener.weights @ wiener.modes.conj(), complex)
    mean = np.asarray((start - wiener.weights) @ wiener.modes.conj(), complex)
    eigenvalues = np.ascontiguousarray(wiener.eigenvalues)
    excess = np.full(len(rates), np.inf)
    _second_moments(
        eigenvalues, wiener.minimum, best, mean, squared(mean), rates, float(square_variance), float(leakage), excess
    )
    return excess


@kernel
def _second_moments(
    eigenvalues: Any,
    minimum: float,
    best: Any,
    mean: Any,
    square: Any,
    rates: Any,
    square_variance: float,
    leakage: float,
    excess: Any,
) -> None:
    """Steps the mean and the mean square of w − w* in each mode, until the error overflows."""
    for t in range(len(rates)):
        mu = rates[t]
        total = 0.0
        for j in range(len(eigenvalues)):
            total += eigenvalues[j] * square[j]
        if not total < MAX_EXCESS:
            return
        excess[t] = max(total, 0.0)
        for j in range(len(eigenvalues)):
            step = mu * eigenvalues[j]
            decay = 1 - leakage - step
            square[j] = (decay**2 + (square_variance - 1) * step**2) * square[j] + step * mu * (minimum + total)
            if leakage:
                square[j] += leakage * (leakage * squared(best[j]) - 2 * decay * (mean[j] * best[j].conjugate()).real)
                mean[j] = decay * mean[j] - leakage * best[j]


def rls_excess(wiener: Wiener, start: np.ndarray, count: int, forgetting: float) -> np.ndarray:
    """About J* d/N, for d inputs that differ and a memory worth N equal samples. Until N = d, the first excess."""
    rank = np.count_nonzero(wiener.eigenvalues)
    k = np.arange(count)
    discount = forgetting**k
    effective_samples = k if forgetting == 1 else (1 + forgetting) / (1 - forgetting) * (1 - discount) / (1 + discount)
    first = wiener.error(start) - wiener.minimum
    return np.where(k > rank, wiener.minimum * rank / np.maximum(effective_samples, 1), first)
