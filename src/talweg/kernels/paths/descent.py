"""Block coordinate descent on a quadratic plus an elastic net or a group lasso, with each block solved exactly.

Yang and Hastie (2024), A fast and scalable pathwise-solver for group lasso and elastic net penalized regression via
block-coordinate descent.
"""

from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.access import add_row, column, dot, row
from talweg.compiler.intrinsics import advanced, pointer
from talweg.compiler.jit import kernel, loop
from talweg.maths.elementary import clip, soft_threshold, sqrt

#: Newton's method finds a group's length in about five steps. This limit only guards against rounding.
MAX_STEPS = 50


class Terms(NamedTuple):
    """The penalty of alpha = 1 on some variables, in which each group's are consecutive."""

    #: Where each group starts, and where the last one ends. A variable with no norm is a group of its own.
    edges: np.ndarray
    #: A group's norm is ‖weights ∘ x‖.
    weights: np.ndarray
    l2: np.ndarray
    #: Only a group of one may have bounds.
    low: np.ndarray
    high: np.ndarray


class CentredHessian(NamedTuple):
    """The matrix Σ ω(x − means)(x − means)ᵀ, as the columns that make it up, or as itself if `omega` is empty."""

    #: A row for each variable, at its slot.
    matrix: Any
    slots: np.ndarray
    omega: np.ndarray
    #: Σω
    total: float
    means: np.ndarray


@kernel
def diagonal_blocks(curvature: CentredHessian, edges: np.ndarray, blocks: np.ndarray, work: np.ndarray) -> None:
    """Each group's own block of the matrix, one after another. `work` has a zero for each row of the data."""
    X, slots, means, filled = curvature.matrix, curvature.slots, curvature.means, 0
    for group in range(len(edges) - 1):
        for j in range(edges[group], edges[group + 1]):
            values, rows, count = row(X, slots[j])
            for p in range(count):
                work[column(rows, p)] = curvature.omega[column(rows, p)] * values[p]
            for i in range(edges[group], edges[group + 1]):
                blocks[filled] = dot(X, slots[i], pointer(work, 0)) - curvature.total * means[i] * means[j]
                filled += 1
            for p in range(count):
                work[column(rows, p)] = 0.0


@kernel
def block_sweeps(
    curvature: CentredHessian,
    terms: Terms,
    alpha: float,
    gradient: np.ndarray,
    eigenvalues: np.ndarray,
    eigenvectors: np.ndarray,
    iterates: np.ndarray,
    states: np.ndarray,
    gains: np.ndarray,
    enough: float,
    scratch: np.ndarray,
) -> int:
    """Sweep from the first row of `iterates`, keeping each result in the next, until a sweep gains `enough` or less.

    A state is what the change in x so far does to the gradient, or else to the rows' slopes and, last, to their sum.
    The eigenvectors, one to a row, are those of each larger group's block in the variables weights ∘ x.
    Returns the number of sweeps.
    """
    size, edges, weights = iterates.shape[1], terms.edges, terms.weights
    slope, rotated, pull = pointer(scratch, 0), pointer(scratch, size), pointer(scratch, 2 * size)
    for sweep in range(1, len(iterates)):
        x, state = _next_row(iterates, sweep), _next_row(states, sweep)
        gain, vectors = 0.0, pointer(eigenvectors, 0)
        for group in range(len(edges) - 1):
            first, width = edges[group], edges[group + 1] - edges[group]
            for k in range(width):
                slope[k] = gradient[first + k] + _slope_change(curvature, first + k, state)
            if width == 1:
                own = eigenvalues[first]
                whole = own + alpha * terms.l2[first]
                if whole > 0:
                    new = soft_threshold(own * x[first] - slope[0], alpha * weights[first]) / whole
                    new = clip(new, terms.low[first], terms.high[first])
                    gain += whole * (new - x[first]) ** 2
                    _move(curvature, first, new, x, state)
                continue
            values, ridge = pointer(eigenvalues, first), alpha * terms.l2[first] / weights[first] ** 2
            for a in range(width):
                here = downhill = 0.0
                for k in range(width):
                    here += vectors[a * width + k] * weights[first + k] * x[first + k]
                    downhill -= vectors[a * width + k] * slope[k] / weights[first + k]
                rotated[a], pull[a] = here, values[a] * here + downhill
            length = _group_length(width, pull, values, ridge, alpha)
            for a in range(width):
                pull[a] *= length / ((values[a] + ridge) * length + alpha)
                gain += (values[a] + ridge) * (pull[a] - rotated[a]) ** 2
            for k in range(width):
                new = 0.0
                for a in range(width):
                    new += vectors[a * width + k] * pull[a]
                _move(curvature, first + k, new / weights[first + k], x, state)
            vectors = advanced(vectors, width * width)
        gains[sweep - 1] = gain
        if not gain > enough:
            return sweep
    return len(iterates) - 1


@loop
def _next_row(array: Any, place: int) -> Any:
    """A pointer to a row, once the row before has been copied into it."""
    width = array.shape[1]
    before, here = pointer(array, (place - 1) * width), pointer(array, place * width)
    for i in range(width):
        here[i] = before[i]
    return here


@loop
def _slope_change(curvature: Any, j: int, state: Any) -> float:
    if len(curvature.omega) == 0:
        return state[j]
    return dot(curvature.matrix, curvature.slots[j], state) - curvature.means[j] * state[len(curvature.omega)]


@loop
def _move(curvature: Any, j: int, new: float, x: Any, state: Any) -> None:
    change, x[j] = new - x[j], new
    if change == 0:
        return
    if len(curvature.omega) == 0:
        add_row(curvature.matrix, j, change, state)
        return
    omega = pointer(curvature.omega, 0)
    values, rows, count = row(curvature.matrix, curvature.slots[j])
    for p in range(count):
        state[column(rows, p)] += change * omega[column(rows, p)] * values[p]
    state[len(curvature.omega)] += change * curvature.total * curvature.means[j]


@loop
def _group_length(width: int, pull: Any, values: Any, ridge: float, alpha: float) -> float:
    """The t ≥ 0 at which ‖pull/((values + ridge)t + alpha)‖ is one. Newton's method rises to it on the reciprocal."""
    length = 0.0
    for _ in range(MAX_STEPS):
        squares = fall = 0.0
        for a in range(width):
            inverse = 1 / ((values[a] + ridge) * length + alpha)
            squares += (pull[a] * inverse) ** 2
            fall += (pull[a] * inverse) ** 2 * inverse * (values[a] + ridge)
        if not (squares > 1 + 1e-14 and fall > 0):
            break
        length += squares * (sqrt(squares) - 1) / fall
    return length
