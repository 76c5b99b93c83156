"""Limited-memory BFGS: what recent steps have shown of the curvature, as corrections to an approximate inverse."""

from collections import deque
from collections.abc import Callable

import numpy as np

#: A linear map of arrays of one shape.
Operator = Callable[[np.ndarray], np.ndarray]


class LBFGSMemory:
    """The last `size` pairs of a step and the change in the gradient across it.

    Nocedal (1980), Updating quasi-Newton matrices with limited storage.
    """

    def __init__(self, size: int) -> None:
        self.pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=size)

    def add(self, step: np.ndarray, gradient_change: np.ndarray) -> None:
        """A pair that shows no positive curvature is left out, which keeps the inverse positive definite."""
        curvature = float(np.vdot(step, gradient_change))
        if curvature > 0:
            self.pairs.append((step, gradient_change, curvature))

    def clear(self) -> None:
        self.pairs.clear()

    def solve(self, inverse: Operator, gradient: np.ndarray, rescale: bool) -> np.ndarray:
        """The corrected inverse times the gradient, by the two-loop recursion.

        With `rescale`, the size of `inverse` is first fitted to the last step.
        """
        vector, coefficients = gradient.copy(), []
        for step, change, curvature in reversed(self.pairs):
            coefficients.append(np.vdot(step, vector) / curvature)
            vector -= coefficients[-1] * change
        vector = inverse(vector)
        if rescale and self.pairs:
            _, change, curvature = self.pairs[-1]
            vector *= curvature / max(np.vdot(change, inverse(change)), 1e-300)
        for step, change, curvature in self.pairs:
            vector += (coefficients.pop() - np.vdot(change, vector) / curvature) * step
        return vector
