"""Coordinate descent on a quadratic plus an L1 term, with the matrix in hand."""

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel
from talweg.maths.elementary import soft_threshold


@kernel
def coordinate_sweeps(
    matrix: np.ndarray, l1: np.ndarray, movable: np.ndarray, x: np.ndarray, slope: np.ndarray, sweeps: int
) -> float:
    """Minimise over each variable in turn, keeping `slope` up to date. Returns a lower bound on the fall."""
    size, gradient, fallen = len(x), pointer(slope, 0), 0.0
    for _ in range(sweeps):
        fall = 0.0
        for j in movable:
            line = pointer(matrix, j * size)
            new = soft_threshold(x[j] - gradient[j] / line[j], l1[j] / line[j])
            change, x[j] = new - x[j], new
            if change != 0:
                fall += line[j] * change * change / 2
                for i in range(size):
                    gradient[i] += change * line[i]
        fallen += fall
        if fall <= 1e-6 * fallen:
            break
    return fallen
