"""Fitted terms as plain tables, with an effect at each knot, level or cell."""

import math
from dataclasses import dataclass

import numpy as np

from talweg.glm.additive.axes import LookupAxis


@dataclass(frozen=True, eq=False)
class Shape:
    """One term's part of the score. Its weighted mean over the training rows is zero.

    Attributes
    ----------
    kind : {"curve", "linear", "bins", "category", "text", "pair"}
        That of its covariate, if it has only one.
    covariates : tuple of int
        Their places in the list that the fit was given.
    axes : tuple of LookupAxis
        One for each covariate. Text has none.
    values : array
        An index for each axis, and a last one for the score. Text has a row for each feature, and then a constant.
    errors : array or None
        The standard error of each value, from the posterior given the penalties.
    mass : array
        The share of the training weight at each place. For text it is empty.
    edf : float
        Its effective degrees of freedom.
    importance : float
        The standard deviation of its part of the score, over the training rows.
    penalty : float
        The ridge that its part of the objective amounts to, on a term of unit variance. Infinite if it is left out.
    p_value : float or None
        Approximate, for there being no such term. It is withheld for a pair that was searched for.
    found : bool
        Whether it is such a pair.
    """

    kind: str
    covariates: tuple[int, ...]
    axes: tuple[LookupAxis, ...]
    values: np.ndarray
    errors: np.ndarray | None
    mass: np.ndarray
    edf: float = 0.0
    importance: float = 0.0
    penalty: float = math.inf
    p_value: float | None = None
    found: bool = False
