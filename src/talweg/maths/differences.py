"""Gradients from values alone. No probe leaves the box."""

from collections.abc import Callable

import numpy as np

from talweg.maths.constraints import Box
from talweg.maths.elementary import EPSILON

#: The relative width at which a central difference's two errors, of rounding and of truncation, balance.
FLOAT64_WIDTH = EPSILON ** (1 / 3)
#: The same for values in float32.
FLOAT32_WIDTH = float(np.finfo(np.float32).eps) ** (1 / 3)


def central(f: Callable[[np.ndarray], float], w: np.ndarray, widths: np.ndarray, box: Box) -> np.ndarray:
    """gⱼ = (f(w + heⱼ) − f(w − heⱼ))/2h, or beside a bound the one-sided formula of the same order."""
    above, below = box.high - w, w - box.low
    here = f(w) if (np.minimum(above, below) < widths).any() else np.nan

    def moved(j: int, h: float) -> float:
        x = w.copy()
        x.flat[j] += h
        return f(box.project(x))

    g = np.zeros_like(w)
    for j, (h, up, down) in enumerate(zip(widths.flat, above.flat, below.flat, strict=True)):
        if min(up, down) >= h:
            g.flat[j] = (moved(j, h) - moved(j, -h)) / (2 * h)
            continue
        h = min(h, up / 2) if up > down else -min(h, down / 2)  # towards the side with more room
        if h:
            g.flat[j] = (4 * moved(j, h) - moved(j, 2 * h) - 3 * here) / (2 * h)
    return g


def simultaneous(
    f: Callable[[np.ndarray], float], w: np.ndarray, widths: np.ndarray, box: Box, random: np.random.Generator
) -> np.ndarray:
    """gⱼ = (f(w + Δ) − f(w − Δ))/2Δⱼ, where each Δⱼ is ±h at random: two calls in any dimension.

    Spall (1992), Multivariate stochastic approximation using a simultaneous perturbation gradient
    approximation.
    """
    shift = np.where(random.random(w.shape) < 0.5, widths, -widths)
    plus, minus = box.project(w + shift), box.project(w - shift)
    return (f(plus) - f(minus)) / np.where(plus == minus, np.inf, plus - minus)
