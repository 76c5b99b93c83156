"""What the theory of gradient descent predicts for a data set."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from talweg.blocks.memory import MemoryRows
from talweg.blocks.threads import serial_blas, thread_count
from talweg.errors import InputError
from talweg.glm.checks import check_targets, check_weight
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.glm.quadratic.spectrum import spectrum
from talweg.glm.settings import Settings
from talweg.maths import bounds
from talweg.maths.estimation import time_constants
from talweg.maths.losses import registry
from talweg.maths.losses.base import Loss
from talweg.maths.penalties.options import make_penalty


@dataclass(frozen=True)
class ConvergenceAnalysis:
    """The constants of one objective, and what they imply for gradient descent."""

    #: L. Infinite for a loss with a kink.
    smoothness: float
    #: m. Unless the loss is squared, this is only what the penalty guarantees.
    strong_convexity: float
    #: Whether L holds everywhere. A log link's curvature has no bound, so its L is that at the null model.
    bounded: bool
    #: Of the Hessian, rising: for the squared loss on data that is not wide.
    eigenvalues: np.ndarray | None = field(repr=False)

    @property
    def condition_number(self) -> float:
        return self.smoothness / self.strong_convexity if self.strong_convexity else math.inf

    @property
    def stable_rate(self) -> float:
        """2/L. Gradient descent converges at every rate below this."""
        return 2 / self.smoothness if self.smoothness else math.inf

    @property
    def best_rate(self) -> float:
        """2/(L + m), or 1/L where there is no m."""
        return 2 / (self.smoothness + self.strong_convexity) if self.strong_convexity else self.stable_rate / 2

    def time_constants(self, rate: float | None = None) -> np.ndarray:
        """Steps in which each mode of gradient descent falls to 1/e: those of `eigenvalues`, or else of m and L.

        Parameters
        ----------
        rate : float, optional
            The step size. By default it is `best_rate`.
        """
        if math.isinf(self.smoothness):
            raise InputError("a loss with a kink has no time constants")
        modes = [self.strong_convexity, self.smoothness] if self.eigenvalues is None else self.eigenvalues
        return time_constants(self.best_rate if rate is None else rate, modes)

    def iterations(self, reduction: float = 1e-6) -> dict[str, float]:
        """By method, the steps that shrink ‖w − w*‖ by this factor. Infinite where theory names no number.

        Gradient descent's count and Nesterov's are guarantees. Heavy ball's is its asymptotic rate on a quadratic.

        Parameters
        ----------
        reduction : float
            The factor, between 0 and 1.
        """
        if not 0 < reduction < 1:
            raise InputError(f"reduction must lie between 0 and 1, not {reduction!r}")
        kappa = self.condition_number

        def steps(factor: float) -> float:
            return math.inf if factor >= 1 else math.ceil(math.log(reduction) / math.log(max(factor, 1e-300)))

        # From `nesterov_strongly_convex_bound`, and m‖w − w*‖²/2 ≤ f − f*.
        accelerated = math.sqrt(kappa) * (math.log(kappa + 1) - 2 * math.log(reduction))
        return {
            "gradient-descent": steps(bounds.gradient_descent_factor(kappa)),
            "heavy-ball": steps(bounds.heavy_ball_factor(kappa)),
            "nesterov": math.ceil(accelerated) if accelerated < math.inf else math.inf,
        }


def analyze(
    X: Any,
    y: Any,
    loss: str | Loss = "squared",
    alpha: float = 0.0,
    *,
    fit_intercept: bool = False,
    sample_weight: Any = None,
) -> ConvergenceAnalysis:
    """The constants of the mean loss plus alpha‖w‖²/2. Wide data needs no d × d matrix.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns)
        The features.
    y : array-like of shape (rows,)
        Numbers, or labels under a loss for classes.
    loss : str or Loss
        As in the estimators.
    alpha : float
        The strength of the L2 penalty.
    fit_intercept : bool
        Whether an unpenalised intercept is among the variables.
    sample_weight : array-like of shape (rows,), optional
        A weight for each row.

    Returns
    -------
    ConvergenceAnalysis
        L, m, the eigenvalues, and the rates and step counts that follow from them.

    Examples
    --------
    >>> found = analyze([[2.0, 0.0], [0.0, 4.0]], [1.0, 1.0])
    >>> [round(each, 9) for each in (found.smoothness, found.strong_convexity, found.best_rate)]
    [8.0, 2.0, 0.2]
    """
    if Settings(alpha=alpha, fit_intercept=fit_intercept).chooses_alpha:
        raise InputError("alpha must be a number here: fit first, and give the alpha that was chosen")
    chosen = registry.make_loss(loss)
    try:
        X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
        y = np.asarray(y)
        X = X if X.dtype.kind in "biuf" else X.astype(np.float64)
        if chosen.classifies:
            labels, y = np.unique(y, return_inverse=True)
        y = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"X and y must be arrays of numbers: {error}") from None
    if X.ndim != 2 or 0 in X.shape or y.shape != X.shape[:1]:
        raise InputError(f"X must be a matrix with a row for each entry of y; their shapes are {X.shape} and {y.shape}")
    if chosen.classifies:
        if len(labels) < 2:
            raise InputError(f"the {chosen.name} loss needs two classes or more, but y has one")
        chosen = chosen.for_classes(len(labels))
        y = y if chosen.outputs > 1 else np.minimum(y, 1.0)  # against the rest, every class has the same constants
    weight = check_weight(sample_weight, len(y))
    check_targets(y, weight, chosen, fit_intercept)
    with serial_blas(), np.errstate(all="ignore"):
        rows = MemoryRows(X, y, weight, None, thread_count(-1))
        oracle = Oracle(Problem(rows, chosen, make_penalty(alpha, 0.0, np.ones(rows.columns)), fit_intercept))
        found = spectrum(oracle, oracle.evaluate(oracle.null_model()), thorough=True)
    bounded = chosen.most_curvature < math.inf
    return ConvergenceAnalysis(float(found.smoothness), float(found.strong_convexity), bounded, found.eigenvalues)
