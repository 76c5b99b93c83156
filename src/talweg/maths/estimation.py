"""Least-mean-squares estimation: the Wiener solution, and the split of an error into bias and variance."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from talweg.errors import InputError
from talweg.inputs import finite_array
from talweg.maths.elementary import EPSILON, Value
from talweg.maths.linear_algebra import scaled_eigh

#: Rounding can leave a covariance with a negative eigenvalue of this size beside the largest, but no more.
EIGENVALUE_SLACK = 1e-10
#: Likewise for a negative J* beside E[y²]. It is wider, since solving magnifies the rounding.
MINIMUM_SLACK = 1e-6


def time_constants(rate: float, eigenvalues: Value) -> np.ndarray:
    """−1/ln|1 − μλ|: the steps in which a mode of gradient descent falls to 1/e, or infinity."""
    step = rate * np.asarray(eigenvalues, dtype=np.float64)
    with np.errstate(divide="ignore"):
        shrink = np.log1p(-np.minimum(step, 2 - step))
        return np.where(shrink < 0, -1 / shrink, np.inf)


@dataclass(frozen=True)
class Wiener:
    """The w* that minimises J(w) = E(y − xᵀw)², from Σ = E[xxᵀ], p = E[xy] and E[y²].

    For complex numbers J(w) = E|y − xᵀw|², Σ = E[x̄xᵀ] and p = E[x̄y]. Make one with `from_moments` or `from_samples`.

    Parameters
    ----------
    weights : ndarray
        w*, with Σw* = p. It is the shortest, if there are many.
    minimum : float
        J* = E[y²] − pᵀw*.
    eigenvalues : ndarray
        The eigenvalues of Σ, in ascending order.
    modes : ndarray
        Their eigenvectors, one in each column.

    Examples
    --------
    >>> best = Wiener.from_moments([[2, 0], [0, 1]], [2, 3], power=12)
    >>> best.weights, best.minimum, best.error([0, 0])
    (array([1., 3.]), 1.0, 12.0)
    """

    weights: np.ndarray
    minimum: float
    eigenvalues: np.ndarray
    modes: np.ndarray = field(repr=False)

    @classmethod
    def from_moments(cls, covariance: Any, cross: Any, power: float) -> "Wiener":
        """Solve the Wiener-Hopf equations Σw = p.

        Parameters
        ----------
        covariance : array_like of shape (d, d)
            Σ = E[xxᵀ], which must be positive semidefinite.
        cross : array_like of shape (d,)
            p = E[xy].
        power : float
            E[y²].

        Returns
        -------
        Wiener
            The solution.
        """
        sigma = finite_array("covariance", covariance, allow_complex=True)
        p = finite_array("cross", cross, allow_complex=True)
        if p.ndim != 1 or sigma.shape != (len(p),) * 2 or not p.size:
            raise InputError(
                f"covariance must be symmetric, with a row for each entry of cross; "
                f"their shapes are {sigma.shape} and {p.shape}"
            )
        scaled = scaled_eigh(sigma)
        correlation = sigma * scaled.scale * scaled.scale[:, None]
        if not np.allclose(correlation, correlation.conj().T):
            raise InputError("covariance must be symmetric, or Hermitian if it is complex")
        if scaled.values[0] < -EIGENVALUE_SLACK * scaled.values[-1]:
            raise InputError("covariance has a negative eigenvalue")
        kept = scaled.resolved(len(p) * EPSILON)
        directions = scaled.directions[:, kept]
        weights = directions @ (p @ directions.conj() / scaled.values[kept])
        # The singular values of a root give the small eigenvalues more exactly than Σ itself does.
        _, singular, modes = np.linalg.svd(scaled.root(kept).conj().T)
        null_space = modes[len(singular) :]
        weights -= null_space @ weights @ null_space.conj()
        explained = np.vdot(p, weights).real
        minimum = float(finite_array("power", power) - explained)
        if minimum < -MINIMUM_SLACK * abs(power):
            raise InputError(f"power, E[y²], cannot be below pᵀw* = {explained:g}, the part that x explains")
        values = np.pad(singular**2, (0, len(null_space)))
        return cls(weights, max(minimum, 0.0), values[::-1], modes[::-1].conj().T)

    @classmethod
    def from_samples(cls, X: Any, y: Any) -> "Wiener":
        """Solve with means over samples in place of expectations, without squaring the condition number of X.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The inputs, as a dense array.
        y : array_like of shape (n,)
            The desired outputs.

        Returns
        -------
        Wiener
            The solution.
        """
        X = finite_array("X", X, allow_complex=True)
        y = finite_array("y", y, allow_complex=True)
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
        """J(w) = J* + (w − w*)ᵀΣ(w − w*)

        Parameters
        ----------
        w : array_like of shape (d,)
            The weights.

        Returns
        -------
        float
            Their mean squared error.
        """
        return float(self.learning_curve(0.0, 0, w))

    def excess_error(self, rate: float) -> float:
        """J* μ tr Σ/2: about how far above J* the LMS filter settles at a small constant μ.

        Parameters
        ----------
        rate : float
            μ, the step size.

        Returns
        -------
        float
            The excess mean squared error.
        """
        return float(self.minimum * rate * self.eigenvalues.sum() / 2)

    def time_constants(self, rate: float) -> np.ndarray:
        """−1/ln|1 − μλⱼ|: the steps of steepest descent in which each mode of the weights falls to 1/e.

        Parameters
        ----------
        rate : float
            μ, the step size.

        Returns
        -------
        ndarray
            One for each eigenvalue, and infinity for a mode that does not decay. Those of J are half as long.
        """
        return time_constants(rate, self.eigenvalues)

    def learning_curve(self, rate: float, steps: Value, start: Any = 0.0) -> Value:
        """J after k steps of steepest descent: J* + Σλⱼ(1 − μλⱼ)²ᵏvⱼ², where v is start − w* in modes.

        Parameters
        ----------
        rate : float
            μ, the step size.
        steps : int or array_like
            k, the number of steps taken.
        start : float or array_like, default 0.0
            The first weights.

        Returns
        -------
        float or ndarray
            The mean squared error, in the shape of `steps`.
        """
        v = (np.asarray(start) - self.weights) @ self.modes.conj()
        decay = (1 - rate * self.eigenvalues) ** (2 * np.asarray(steps)[..., None])
        return self.minimum + decay @ (self.eigenvalues * abs(v) ** 2)


class BiasVariance(NamedTuple):
    """A mean squared error, and the two parts that add up to it."""

    mean_squared_error: float
    squared_bias: float
    variance: float


def bias_variance(estimates: Any, truth: Any) -> BiasVariance:
    """E‖estimate − truth‖² = ‖E estimate − truth‖² + E‖estimate − E estimate‖², over repeated samples.

    Parameters
    ----------
    estimates : array_like
        One estimate in each row.
    truth : array_like
        The true value, in the shape of one estimate.

    Returns
    -------
    BiasVariance
        The `mean_squared_error`, `squared_bias` and `variance`.

    Examples
    --------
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
    return BiasVariance(
        mean_squared_error=float(np.sum((errors**2).mean(axis=0))),
        squared_bias=float(np.sum(errors.mean(axis=0) ** 2)),
        variance=float(np.sum(errors.var(axis=0))),
    )
