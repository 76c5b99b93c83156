"""Least-mean-squares estimation: the Wiener solution, and the split of an error into bias and variance."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from talweg.errors import InputError
from talweg.inputs import finite_array
from talweg.maths.elementary import EPSILON, Value


def time_constants(rate: float, eigenvalues: Value) -> np.ndarray:
    """−1/ln|1 − μλ|: the steps in which a mode of gradient descent falls to 1/e, or infinity."""
    step = rate * np.asarray(eigenvalues, dtype=np.float64)
    with np.errstate(divide="ignore"):
        shrink = np.log1p(-np.minimum(step, 2 - step))
        return np.where(shrink < 0, -1 / shrink, np.inf)


@dataclass(frozen=True)
class Wiener:
    """The w* that minimises J(w) = E(y − xᵀw)², from Σ = E[xxᵀ], p = E[xy] and E[y²].

    For complex numbers J(w) = E|y − xᵀw|², Σ = E[x̄xᵀ] and p = E[x̄y].

    >>> best = Wiener.from_moments([[2, 0], [0, 1]], [2, 3], power=12)
    >>> best.weights, best.minimum, best.error([0, 0])
    (array([1., 3.]), 1.0, 12.0)
    """

    #: w*, with Σw* = p. The shortest, if there are many.
    weights: np.ndarray
    #: J* = E[y²] − pᵀw*
    minimum: float
    #: Of Σ, rising.
    eigenvalues: np.ndarray
    modes: np.ndarray = field(repr=False)

    @classmethod
    def from_moments(cls, covariance: Any, cross: Any, power: float) -> "Wiener":
        sigma, p = finite_array("covariance", covariance, True), finite_array("cross", cross, True)
        if p.ndim != 1 or sigma.shape != (len(p),) * 2 or not p.size:
            raise InputError(
                f"covariance must be symmetric, with a row for each entry of cross; "
                f"their shapes are {sigma.shape} and {p.shape}"
            )
        # With a unit diagonal, no choice of units makes an input look absent.
        size = np.sqrt(np.where(sigma.diagonal().real > 0, sigma.diagonal().real, 1.0))
        scaled = sigma / size / size[:, None]
        if not np.allclose(scaled, scaled.conj().T):
            raise InputError("covariance must be symmetric, or Hermitian if it is complex")
        values, vectors = np.linalg.eigh(scaled)
        if values[0] < -1e-10 * values[-1]:
            raise InputError("covariance has a negative eigenvalue")
        kept = values > len(p) * EPSILON * values[-1]
        root, basis = np.sqrt(values[kept]), vectors[:, kept].conj().T
        weights = basis @ (p / size) / values[kept] @ basis.conj() / size
        _, singular, modes = np.linalg.svd(root[:, None] * basis * size)
        flat = modes[len(root) :]
        weights -= flat @ weights @ flat.conj()
        explained = np.vdot(p, weights).real
        minimum = float(finite_array("power", power) - explained)
        if minimum < -1e-6 * abs(power):
            raise InputError(f"power, E[y²], cannot be below pᵀw* = {explained:g}, the part that x explains")
        return cls(weights, max(minimum, 0.0), np.pad(singular**2, (0, len(flat)))[::-1], modes[::-1].conj().T)

    @classmethod
    def from_samples(cls, X: Any, y: Any) -> "Wiener":
        """With the means over the rows of a dense X for expectations. It does not square X's conditioning."""
        X, y = finite_array("X", X, True), finite_array("y", y, True)
        if X.ndim != 2 or y.shape != X.shape[:1] or not X.size:
            raise InputError(f"X must have a row for each entry of y; their shapes are {X.shape} and {y.shape}")
        weights, _, rank, _ = np.linalg.lstsq(X, y)
        _, singular, modes = np.linalg.svd(np.linalg.qr(X, mode="r"))
        values = np.pad(singular[:rank] ** 2 / len(y), (0, X.shape[1] - rank))
        return cls(weights, float(np.mean(abs(y - X @ weights) ** 2)), values[::-1], modes[::-1].conj().T)

    @property
    def stable_rate(self) -> float:
        """Steepest descent, w ← w + μ(p − Σw), converges from every start exactly when 0 < μ < this."""
        return float(2 / self.eigenvalues[-1]) if self.eigenvalues.any() else np.inf

    @property
    def best_rate(self) -> float:
        """2/(λmax + λmin), over the eigenvalues that are not zero."""
        live = self.eigenvalues[self.eigenvalues > 0]
        return float(2 / (live[-1] + live[0])) if live.size else np.inf

    def error(self, w: Any) -> float:
        """J(w) = J* + (w − w*)ᵀΣ(w − w*)"""
        return float(self.learning_curve(0.0, 0, w))

    def excess_error(self, rate: float) -> float:
        """J* μ tr Σ/2: about how far above J* the LMS filter settles at a small constant μ."""
        return float(self.minimum * rate * self.eigenvalues.sum() / 2)

    def time_constants(self, rate: float) -> np.ndarray:
        """Of each mode of the weights under steepest descent. Those of J are half as long."""
        return time_constants(rate, self.eigenvalues)

    def learning_curve(self, rate: float, steps: Value, start: Any = 0.0) -> Value:
        """J after k steps of steepest descent: J* + Σλⱼ(1 − μλⱼ)²ᵏvⱼ², where v is start − w* in modes."""
        v = (np.asarray(start) - self.weights) @ self.modes.conj()
        decay = (1 - rate * self.eigenvalues) ** (2 * np.asarray(steps)[..., None])
        return self.minimum + decay @ (self.eigenvalues * abs(v) ** 2)


class BiasVariance(NamedTuple):
    mean_squared_error: float
    squared_bias: float
    variance: float


def bias_variance(estimates: Any, truth: Any) -> BiasVariance:
    """Split the mean of ‖estimate − truth‖² over repeated samples, given one estimate per row.

    >>> bias_variance([1.0, 3.0], truth=0.0)
    BiasVariance(mean_squared_error=5.0, squared_bias=4.0, variance=1.0)
    """
    estimates, truth = finite_array("estimates", estimates), finite_array("truth", truth)
    if not (estimates.ndim and len(estimates)) or estimates.shape[1:] != truth.shape:
        raise InputError(
            f"estimates must have a row of shape {truth.shape}, like truth, for each sample, "
            f"and not the shape {estimates.shape}"
        )
    errors = estimates - truth
    parts = (errors**2).mean(axis=0), errors.mean(axis=0) ** 2, errors.var(axis=0)
    return BiasVariance(*(float(np.sum(part)) for part in parts))
