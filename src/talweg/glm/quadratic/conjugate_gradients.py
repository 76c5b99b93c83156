"""Preconditioned conjugate gradients."""

import math
from collections.abc import Callable

import numpy as np

from talweg.maths.lbfgs import Operator

#: Whether a solution will do, from it, the gradient there, the decrease so far and an estimate of what is left.
Enough = Callable[[np.ndarray, np.ndarray, float, float], bool]
#: A step of length one lowers the quadratic while the curvature is below twice what the preconditioner expects.
MAX_UNIT_CURVATURE = 1.8


def conjugate_gradients(
    times: Operator,
    inverse: Operator,
    gradient: np.ndarray,
    enough: Enough,
    max_products: int,
    unit_first: bool = False,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Minimise gradient·x + x·times(x)/2. Returns x, the gradient there, and how many products it took.

    `unit_first` starts with a step of length one. That clears the gradient for good in the rows where `inverse`
    is exact, and those are the stiff ones, whose errors cost the certificate most.
    """
    x, residual, products = np.zeros(gradient.shape), gradient, 0
    direction = -inverse(residual)
    size = -np.vdot(residual, direction)
    while products < max_products:
        product = times(direction)
        products += 1
        curvature = np.vdot(direction, product)
        if not (size > 0 and 0 < curvature < math.inf):
            break
        unit = unit_first and products == 1 and curvature < MAX_UNIT_CURVATURE * size
        length = 1.0 if unit else size / curvature
        x = x + length * direction
        residual = residual + length * product
        scaled, size_before = inverse(residual), size
        size = np.vdot(residual, scaled)
        if enough(x, residual, -np.vdot(gradient + residual, x) / 2, size / 2):
            break
        direction = -scaled if unit else size / size_before * direction - scaled
    return x, residual, products
