"""Methods that remember a slope for each row of a linear model, and so have no noise floor."""

import math
from typing import Self

from talweg.compiler.jit import formula
from talweg.errors import InputError
from talweg.maths.elementary import soft_threshold
from talweg.maths.methods.rule import Geometry, Method
from talweg.maths.schedules import Rate


class VarianceReduced(Method):
    """A method whose steps are taken by a kernel of its own, one row at a time and at a constant rate."""

    needs = "rows"
    batch = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if callable(self.rate) or self.average:
            raise InputError(f"{self.name} has no noise floor, so it takes neither a schedule nor averaging")


class SAGA(VarianceReduced):
    """w ← prox(w − η(gᵢ(w) − aᵢ + ā)); aᵢ ← gᵢ(w).

    gᵢ is row i's gradient, aᵢ is the one remembered for it, ā is the mean of those, and prox applies the penalty.

    Parameters
    ----------
    rate : float, optional
        η. By default it is 1/(3L), for the largest L of any row.
    average : bool, default False
        It must be False, since there is no noise floor to average away.

    Examples
    --------
    >>> from talweg import LinearRegressor
    >>> LinearRegressor(optimizer=SAGA()).fit([[-1.0], [0.0], [1.0]], [1.0, 4.0, 5.0]).coef_.round(2)
    array([2.])

    References
    ----------
    Defazio, Bach and Lacoste-Julien (2014), SAGA: a fast incremental gradient method.
    """

    name = "saga"

    def automatic_rate(self, geometry: Geometry) -> Rate:
        return geometry.safe_rate / 3


class SVRG(VarianceReduced):
    """w ← prox(w − η(gᵢ(w) − gᵢ(w̃) + g(w̃))), with w̃ ← w before each epoch.

    gᵢ is row i's gradient, g is the full one, and prox applies the penalty.

    Parameters
    ----------
    rate : float, optional
        η. By default it is 1/(5L), for the largest L of any row. The proof needs less than 1/(4L).
    average : bool, default False
        It must be False, since there is no noise floor to average away.

    Examples
    --------
    >>> from talweg import LinearRegressor
    >>> LinearRegressor(optimizer=SVRG()).fit([[-1.0], [0.0], [1.0]], [1.0, 4.0, 5.0]).coef_.round(2)
    array([2.])

    References
    ----------
    Johnson and Zhang (2013), Accelerating stochastic gradient descent using predictive variance reduction.
    """

    name = "svrg"

    def automatic_rate(self, geometry: Geometry) -> Rate:
        return geometry.safe_rate / 5


class SDCA(VarianceReduced):
    """θᵢ ← the θᵢ that maximises the dual, given the others; w ← soft(−Xᵀ(sθ), l1)/l2.

    θᵢ is row i's dual variable, s its weight, and l1 and l2 are the penalty's factors. It needs l2 > 0, and takes no
    intercept, which would tie the θᵢ together.

    Parameters
    ----------
    rate : None
        It must be None, since each step is an exact maximisation.
    average : bool, default False
        It must be False, since there is no noise floor to average away.

    Examples
    --------
    >>> from talweg import LinearRegressor
    >>> model = LinearRegressor(alpha=1, fit_intercept=False, optimizer=SDCA())
    >>> model.fit([[-1.0], [1.0]], [-3.0, 5.0]).coef_.round(2)
    array([2.])

    References
    ----------
    Shalev-Shwartz and Zhang (2013), Stochastic dual coordinate ascent methods for regularized loss.
    """

    name = "sdca"
    takes_kinks = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rate is not None:
            raise InputError("sdca takes no rate: each of its steps is an exact maximisation")

    def tuned(self, geometry: Geometry) -> Self:
        return self


@formula
def proximal_step(w: float, push: float, threshold: float, shrink: float) -> float:
    """A coordinate's step, given η times each of its gradient, its l1 and its l2."""
    return soft_threshold(w - push, threshold) / (1 + shrink)


@formula
def repeated_steps(w: float, push: float, threshold: float, shrink: float, count: float) -> float:
    """`proximal_step` so many times over, at the cost of a few. This is what makes sparse rows cheap.

    The map is affine on each side of zero, and w crosses zero at most once.
    """
    while count > 0:
        w = proximal_step(w, push, threshold, shrink)
        count -= 1
        if count == 0 or (w == 0 and abs(push) <= threshold):
            break
        if w != 0:
            drift = push + math.copysign(threshold, w)
            steps = count
            end = w - _geometric_sum(steps, shrink) * (shrink * w + drift)
            if threshold > 0 and (end < 0 < w or w < 0 < end):  # stop at the last step before the crossing
                crossing = math.log1p(shrink * w / drift) / math.log1p(shrink) if shrink > 0 else w / drift
                steps = crossing // 1 if 0 <= crossing < count else count
                end = w - _geometric_sum(steps, shrink) * (shrink * w + drift)
            w = end
            count -= steps
    return w


@formula
def _geometric_sum(count: float, shrink: float) -> float:
    """Σ (1 + shrink)⁻ʲ for j = 1 ... count, by its series while that is exact to rounding."""
    if count * shrink < 2e-3:  # the first term left out is about this to the sixth power
        series = 1.0
        for j in range(5, 0, -1):
            series = 1 - (count + j) * shrink * (1 / (j + 1)) * series
        return count * series
    return -math.expm1(-count * math.log1p(shrink)) / shrink
