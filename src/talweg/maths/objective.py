"""What a method may ask of the function that it minimises."""

import numpy as np

from talweg.maths.elementary import EPSILON, Value


class Objective:
    """F = f + h, where f has a gradient, and h is a penalty or a constraint that is reached through `prox`.

    Points are arrays of one shape, and nobody changes one in place: an objective may recognise a point by
    its identity and answer from memory. Matrices act on the flattened point.
    """

    #: Whether there is an h.
    composite = False
    #: The relative rounding of a value.
    epsilon = EPSILON

    def value(self, w: np.ndarray) -> float:
        """f, on the current batch."""
        raise NotImplementedError

    def gradient(self, w: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def hessian(self, w: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fisher(self, w: np.ndarray) -> np.ndarray:
        """The expected outer product of the score, with targets drawn from the model at w."""
        raise NotImplementedError

    def penalty(self, w: np.ndarray) -> float:
        """h, at a point that meets the constraints."""
        return 0.0

    def prox(self, w: np.ndarray, step: Value) -> np.ndarray:
        """The x that minimises h(x) + Σ(x − w)²/(2 step), for one step or one per coordinate."""
        return w

    def matrix_prox(self, w: np.ndarray, g: np.ndarray, matrix: np.ndarray) -> np.ndarray | None:
        """The x that minimises gᵀΔ + Δᵀ matrix Δ/2 + h(x) for Δ = x − w, if `prox` is not the quickest way to it."""
        return None

    def project(self, w: np.ndarray) -> np.ndarray:
        """The nearest point that meets the constraints."""
        return w

    def next_batch(self) -> None:
        """Move on to the batch that the next step sees."""
