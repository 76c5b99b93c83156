"""What theory expects of a filter whose inputs are Gaussian, and independent from sample to sample.

`surplus` is how far E|x|⁴ exceeds (E|x|²)², in units of the latter: 2 for a real Gaussian and 1 for a complex one.
It is 0 for NLMS, whose inputs all have one length once they are normalised.
"""

from typing import Any

import numpy as np
from scipy.optimize import brentq

from talweg.compiler.jit import kernel
from talweg.filters.base import squared
from talweg.maths.estimation import Wiener


def stable_rate(eigenvalues: np.ndarray, surplus: float) -> float:
    """The μ at which Σμλⱼ/(2 − surplus × μλⱼ) reaches 1, and the mean squared error stops being bounded."""
    parts, trace = eigenvalues / eigenvalues.sum(), float(eigenvalues.sum())
    highest = 2 / (surplus + 0.5) / parts.max()  # the top mode alone gives 2 here
    return brentq(lambda mu: np.sum(mu * parts / (2 - surplus * mu * parts)) - 1, 0, highest) / trace


def lms_excess(wiener: Wiener, start: np.ndarray, rates: np.ndarray, surplus: float, leakage: float) -> np.ndarray:
    """E|e|² − J* at each sample, exactly under the assumptions above."""
    best, miss = (np.asarray(w @ wiener.modes.conj(), complex) for w in (wiener.weights, start - wiener.weights))
    excess, modes = np.full(len(rates), np.inf), np.ascontiguousarray(wiener.eigenvalues)
    _second_moments(modes, wiener.minimum, best, miss, squared(miss), rates, float(surplus), float(leakage), excess)
    return excess


@kernel
def _second_moments(
    modes: Any, least: float, best: Any, mean: Any, square: Any, rates: Any, surplus: float, leak: float, excess: Any
) -> None:
    """Steps the mean and the mean square of w − w* in each mode, until the error overflows."""
    for t in range(len(rates)):
        mu, total = rates[t], 0.0
        for j in range(len(modes)):
            total += modes[j] * square[j]
        if not total < 1e250:
            return
        excess[t] = max(total, 0.0)
        for j in range(len(modes)):
            step = mu * modes[j]
            decay = 1 - leak - step
            square[j] = (decay**2 + (surplus - 1) * step**2) * square[j] + step * mu * (least + total)
            if leak:
                square[j] += leak * (leak * squared(best[j]) - 2 * decay * (mean[j] * best[j].conjugate()).real)
                mean[j] = decay * mean[j] - leak * best[j]


def rls_excess(wiener: Wiener, start: np.ndarray, count: int, forgetting: float) -> np.ndarray:
    """About J* d/N, for d inputs that differ and a memory worth N equal samples. Until N = d, the first excess."""
    rank, k = np.count_nonzero(wiener.eigenvalues), np.arange(count)
    fade = forgetting**k
    worth = k if forgetting == 1 else (1 + forgetting) / (1 - forgetting) * (1 - fade) / (1 + fade)
    return np.where(k > rank, wiener.minimum * rank / np.maximum(worth, 1), wiener.error(start) - wiener.minimum)
