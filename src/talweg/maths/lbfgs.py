"""Limited-memory BFGS: what recent steps have shown of the curvature, as corrections to an approximate inverse."""

from collections.abc import Callable

import numpy as np

#: A linear map of arrays of one shape.
Operator = Callable[[np.ndarray], np.ndarray]
#: A curvature below this may underflow in the next product.
TINY = 1e-300
#: A step is made conjugate only if (s₁ᵀy₂ − s₂ᵀy₁)² is within the first share of the product of the two curvatures,
#: and it keeps the second share of its own. Otherwise the result would be mostly error.
MAX_ASYMMETRY, MIN_NEW_SHARE = 0.03, 0.01


class LBFGSMemory:
    """The last `size` pairs of a step s and the change y in the gradient across it.

    The pairs are the rows of two matrices, so that each loop of the two-loop recursion is two products and one
    triangular solve.

    Nocedal (1980), Updating quasi-Newton matrices with limited storage. Byrd, Nocedal and Schnabel (1994),
    Representations of quasi-Newton matrices and their use in limited memory methods.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        #: The rows that hold a pair, oldest first.
        self.order: list[int] = []
        self.steps = self.changes = np.empty((size, 0))
        #: sᵢᵀyⱼ, for each two rows.
        self.products = np.zeros((size, size))

    def __len__(self) -> int:
        return len(self.order)

    def add(self, step: np.ndarray, gradient_change: np.ndarray) -> None:
        """A pair that shows no positive curvature is left out, which keeps the inverse positive definite."""
        curvature = np.vdot(step, gradient_change)
        if not TINY < curvature < np.inf:
            return
        if self.steps.shape[1] != step.size:
            self.steps, self.changes = np.empty((2, self.size, step.size))
        row = self.order.pop(0) if len(self) == self.size else len(self)
        self.order.append(row)
        self.steps[row], self.changes[row] = step.ravel(), gradient_change.ravel()
        self.products[row, : len(self)] = self.changes[: len(self)] @ self.steps[row]
        self.products[: len(self), row] = self.steps[: len(self)] @ self.changes[row]
        self.products[row, row] = curvature

    def clear(self) -> None:
        self.order.clear()

    def updates(self) -> tuple[np.ndarray, np.ndarray]:
        """The s and the y of each BFGS update in turn, as combinations of the rows. Here they are the pairs."""
        chosen = np.eye(len(self))[self.order]
        return chosen, chosen

    def fitted_scale(self, inverse: Operator, shape: tuple[int, ...]) -> float:
        """The multiple of `inverse`, which takes arrays of this shape, that has the curvature of the last pair."""
        last = self.order[-1]
        change = self.changes[last].reshape(shape)
        return self.products[last, last] / max(np.vdot(change, inverse(change)), TINY)

    def solve(self, inverse: Operator, gradient: np.ndarray) -> np.ndarray:
        """The corrected inverse times the gradient, by the two-loop recursion."""
        if not self.order:
            return inverse(gradient.copy())
        count, shape = len(self), gradient.shape
        steps, changes = self.steps[:count], self.changes[:count]
        of_steps, of_changes = self.updates()
        triangle = np.triu(of_steps @ self.products[:count, :count] @ of_changes.T)
        first = np.linalg.solve(triangle, of_steps @ (steps @ gradient.ravel()))
        vector = inverse(gradient - (first @ of_changes @ changes).reshape(shape))
        right = triangle.diagonal() * first - of_changes @ (changes @ vector.ravel())
        second = np.linalg.solve(triangle.T[::-1, ::-1], right[::-1])[::-1]  # reversed, it needs no pivoting
        vector += (second @ of_steps @ steps).reshape(shape)
        return vector


class ConjugateMemory(LBFGSMemory):
    """Makes each step conjugate to the one before, as an exact line search would, so that both equations hold.

    Vlček and Lukšan (2013), Modifications of the limited-memory BFGS method based on the idea of conjugate directions.
    """

    def add(self, step: np.ndarray, gradient_change: np.ndarray) -> None:
        step, change = step.ravel(), gradient_change.ravel()
        if self.order:
            last = self.order[-1]
            pivot, curvature = self.products[last, last], step @ change
            down, across = step @ self.changes[last] / pivot, change @ self.steps[last] / pivot
            on_one_quadratic = (down - across) ** 2 * pivot <= MAX_ASYMMETRY * curvature
            if on_one_quadratic and curvature - down * across * pivot > MIN_NEW_SHARE * curvature:
                step, change = step - down * self.steps[last], change - across * self.changes[last]
        super().add(step, change)
