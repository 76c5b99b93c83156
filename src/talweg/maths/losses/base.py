"""What a loss is: a convex function of one row's score, and what solvers and the certificate ask of it."""

import math
from dataclasses import fields
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from talweg.compiler.component import Component
from talweg.compiler.jit import formula
from talweg.maths.elementary import Value, clip, maximum, minimum, where

#: Marks a field of a loss that solvers set, and that is none of the user's parameters.
INTERNAL = {"internal": True}


class Family(NamedTuple):
    """The distribution whose negative log-likelihood a loss is. It is what model-based standard errors assume."""

    #: As in "a Poisson model".
    title: str
    #: Whether the link is the canonical one, so that the curvature does not depend on the target.
    canonical: bool
    #: Whether the variance has a factor that is estimated from the residuals, or is fixed by the mean.
    estimates_dispersion: bool


class Loss(Component):
    """A convex loss of a target `y` and a score `z`.

    A subclass gives `value`, `slope` and `curvature`, written with operators and `talweg.losses`' elementary
    functions so that they compile. With `conjugate` and `domain` as well, its fits are certified.
    Its annotated attributes are its parameters, and must be numbers.

    Attributes
    ----------
    name : str
        What summaries and messages call it.
    floor : float
        A number that no value is below, or minus infinity.
    most_curvature : float
        A number that no curvature is above, or infinity.
    """

    _formulas = ("value", "slope", "curvature", "conjugate", "domain", "mean")
    name: ClassVar[str] = "custom"
    floor: ClassVar[float] = -math.inf
    #: Whether the slope is continuous.
    smooth: ClassVar[bool] = True
    #: How a score stands to the prediction.
    link: ClassVar[Literal["identity", "log", "logit"]] = "identity"
    #: Whether its targets are classes. The classifiers take any loss of a user's own, whatever this says.
    classifies: ClassVar[bool] = False
    #: None unless the loss is a likelihood.
    likelihood_family: ClassVar[Family | None] = None
    #: Whether the curvature is the same at every score.
    constant_curvature: ClassVar[bool] = False
    #: Whether a target far from its score pulls on the fit no harder for being farther, on either side.
    has_linear_tails: ClassVar[bool] = False
    #: Whether shifting and scaling the target, with `rescaled`, does the same to the fit. Tables then do so.
    scale_equivariant: ClassVar[bool] = False
    #: Under a log link, p if the variance is in proportion to meanᵖ. Only then may the target be rescaled freely, and
    #: an exposure act as a weight on the rate. Otherwise an exposure is an offset.
    variance_power: ClassVar[float | None] = None
    most_curvature: ClassVar[float] = math.inf

    @classmethod
    def from_options(cls, **options: float) -> "Loss":
        """The loss that its name means, given these of its parameters."""
        return cls(**options)

    @property
    def parameters(self) -> dict[str, float]:
        """The numbers that the user chose, by name."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.metadata != INTERNAL}

    @property
    def predicts_probabilities(self) -> bool:
        return self.link == "logit"

    @property
    def predicted_quantile(self) -> float | None:
        """The share of targets that should fall below their prediction, if the loss estimates a quantile."""
        return None

    @property
    def outputs(self) -> int:
        """Scores per row."""
        return 1

    def value(self, y: Value, z: Value) -> Value:
        """The loss of each row.

        Parameters
        ----------
        y : float or array
            The target. For a classifier it is 0 or 1.
        z : float or array
            The score.
        """
        raise NotImplementedError

    def slope(self, y: Value, z: Value) -> Value:
        """The derivative in z, or at a kink any subgradient.

        Parameters
        ----------
        y : float or array
            The target. For a classifier it is 0 or 1.
        z : float or array
            The score.
        """
        raise NotImplementedError

    def curvature(self, y: Value, z: Value) -> Value:
        """The second derivative in z.

        Parameters
        ----------
        y : float or array
            The target. For a classifier it is 0 or 1.
        z : float or array
            The score.
        """
        raise NotImplementedError

    def conjugate(self, y: Value, theta: Value) -> Value:
        """The largest value of θz − value(y, z) over all z, for θ within `domain`.

        Parameters
        ----------
        y : float or array
            The target. For a classifier it is 0 or 1.
        theta : float or array
            θ, the dual variable.
        """
        return np.full_like(theta, math.inf)

    def domain(self, y: Value) -> tuple[Value, Value]:
        """The lowest and highest θ at which the conjugate is finite. Zero lies between them.

        Parameters
        ----------
        y : float or array
            The target. For a classifier it is 0 or 1.
        """
        return -math.inf, math.inf

    def feasible(self, y: Value, theta: Value) -> Value:
        """θ moved into the conjugate's domain, and unchanged where it is already inside."""
        return clip(theta, *self.domain(y))

    def outside_domain(self, y: Value, theta: Value) -> Value:
        """Which entries of θ `feasible` would move by more than rounding."""
        return ~(abs(self.feasible(y, theta) - theta) <= 1e-12 * abs(theta))

    def dual_step(self, y: Value, z: Value, theta: Value, q: Value) -> Value:
        """The t that maximises tz − conjugate(y, t) − q(t − θ)²/2, for one row inside a kernel.

        That t is the slope at the root u of u − z + q(slope(u) − θ), which Newton's method finds.
        """
        u = z
        low, high = -math.inf, math.inf
        for _ in range(100):  # bisection alone would reach rounding level in fewer
            slope, curvature = self.slope(y, u), self.curvature(y, u)
            excess = u - z + q * (slope - theta)
            step = -excess / (1.0 + q * curvature)
            if abs(step) <= 1e-3 * abs(u - z) or u + step == u:
                break
            if excess > 0:  # the left side rises with slope one or more, which brackets the root
                low, high = maximum(low, u - excess), u
            else:
                low, high = u, minimum(high, u - excess)
            u = u + step if low <= u + step <= high and abs(step) < 0.9 * (high - low) else (low + high) / 2
        return slope

    def mean(self, z: Value) -> Value:
        """The prediction at a score."""
        if self.link == "logit":
            return np.exp(-np.logaddexp(0, -z))
        return np.exp(z) if self.link == "log" else z

    def constant(self, mean: float) -> float:
        """A good constant score for targets with this mean."""
        if self.link == "logit":
            return math.log(mean / (1 - mean))
        return math.log(mean) if self.link == "log" else mean

    def invalid_targets(self, y: np.ndarray) -> tuple[np.ndarray, str] | None:
        """Which targets this loss cannot take, and what it needs instead."""
        return None

    def for_classes(self, count: int) -> "Loss":
        """The loss for this many classes. One with a single output is fitted one class against the rest."""
        return self

    def rescaled(self, scale: float) -> "Loss":
        """The loss for targets multiplied by `scale`, where a parameter is in the target's units."""
        return self

    def smoothed(self, width: float) -> "Loss":
        """A stand-in, never lower, with each kink smoothed over scores about `width` apart."""
        return self


@formula
def damped(height: Value, slope: Value, curvature: Value, damping: float) -> Value:
    """The curvature, leaning towards that of the parabola which touches the loss here and bottoms out at its floor.

    That keeps Newton steps short where the loss is nearly straight. `height` is the loss above its floor.
    """
    parabola = where(height > 0, slope * slope / (2 * height), 0.0)
    return curvature + where(parabola > curvature, damping * (parabola - curvature), 0.0)
