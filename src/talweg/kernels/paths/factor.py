"""An active-set method for a quadratic plus an L1 term within bounds, whose Cholesky factor outlives the call.

The factor U has UᵀU = matrix + diag(ridge) on the free variables, which are `order[:count]`. A variable joins or leaves
it in count² operations, and along a path only a few do so from one problem to the next.

Osborne, Presnell and Turlach (2000), A new approach to variable selection in least squares problems.
"""

from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel, loop
from talweg.maths.elementary import clip, sqrt

#: A variable counts as a combination of the free ones if they leave less than this share of its curvature. It is then
#: given this much, so that the step runs along the flat direction until some variable is held.
DEPENDENT = 1e-11
#: A slope must pass the L1 term by this share to release a variable, or rounding would release a free one's copy.
VERGE = 1e-11
#: Each round ends on the minimum of a new face, and a handful are usual. This limit only guards against rounding.
MAX_ROUNDS = 200


@kernel
def active_set_minimum(
    matrix: np.ndarray,
    ridge: np.ndarray,
    l1: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    x: np.ndarray,
    slope: np.ndarray,
    upper: np.ndarray,
    order: np.ndarray,
    count: int,
    scratch: np.ndarray,
) -> int:
    """Move x to the minimum, given the smooth part's `slope` at x. Returns how many variables are then free.

    The matrices may be larger than the problem. `scratch` has four rows of zeros as long as x.
    """
    size = len(x)
    # A free variable's side is the sign that it keeps on this face, and a held one's is zero.
    side, before = pointer(scratch, 0), pointer(scratch, size)
    pull, step = pointer(scratch, 2 * size), pointer(scratch, 3 * size)
    for p in range(count - 1, -1, -1):
        j = order[p]
        side[j] = _side_at(x[j], l1[j], low[j], high[j])
        if side[j] == 0:
            _remove(upper, order, count, p, pull, step)
            count -= 1
    for j in range(size):
        if side[j] == 0 and matrix[j, j] + ridge[j] > 0:
            side[j] = _side_at(x[j], l1[j], low[j], high[j])
            if side[j] != 0:
                _append(matrix, ridge, upper, order, count, j, step)
                count += 1
    for _ in range(MAX_ROUNDS):
        for j in range(size):
            before[j] = x[j]
        for p in range(count):
            pull[p] = -slope[order[p]] - side[order[p]] * l1[order[p]]
        count = _face_minimum(upper, order, count, l1, low, high, side, x, pull, step)
        gradient = pointer(slope, 0)
        for j in range(size):
            change, line = x[j] - before[j], pointer(matrix, j * matrix.shape[1])
            if change != 0:
                gradient[j] += ridge[j] * change
                for i in range(size):
                    gradient[i] += change * line[i]
        settled = count
        for j in range(size):
            if side[j] != 0 or not matrix[j, j] + ridge[j] > 0:
                continue
            released = _side_downhill(x[j], slope[j], l1[j], low[j], high[j])
            if released != 0:
                independent = _append(matrix, ridge, upper, order, count, j, step)
                if independent or count == settled:
                    side[j] = released
                    count += 1
                if not independent:
                    break
        if count == settled:
            break
    return count


@loop
def _side_at(x: float, l1: float, low: float, high: float) -> float:
    if not low < x < high or (x == 0 and l1 > 0):
        return 0.0
    return 1.0 if x > 0 else -1.0


@loop
def _side_downhill(x: float, slope: float, l1: float, low: float, high: float) -> float:
    """The side to which a held variable would move, or zero if it stays."""
    above, below = 1.0 if x >= 0 else -1.0, 1.0 if x > 0 else -1.0
    if x < high and slope + above * l1 < -VERGE * l1:
        return above
    return below if x > low and slope + below * l1 > VERGE * l1 else 0.0


@loop
def _face_minimum(
    upper: Any, order: Any, count: int, l1: Any, low: Any, high: Any, side: Any, x: Any, pull: Any, step: Any
) -> int:
    """Take Newton steps, each as far as the first variable that reaches an edge, which is then held."""
    while count > 0:
        for p in range(count):
            step[p] = pull[p]
        _forward(upper, count, step)
        for p in range(count - 1, -1, -1):
            line, known = pointer(upper, p * upper.shape[1]), 0.0
            for i in range(p + 1, count):
                known += line[i] * step[i]
            step[p] = (step[p] - known) / line[p]
        share, stop = 1.0, -1
        for p in range(count):
            j = order[p]
            bottom, top = _edges(side[j], l1[j], low[j], high[j])
            room = (top if step[p] > 0 else bottom) - x[j]
            if abs(share * step[p]) > abs(room):
                share, stop = room / step[p], p
        for p in range(count):
            j = order[p]
            bottom, top = _edges(side[j], l1[j], low[j], high[j])
            x[j] = (top if step[p] > 0 else bottom) if p == stop else clip(x[j] + share * step[p], bottom, top)
            pull[p] *= 1 - share
        if stop < 0:
            break
        side[order[stop]] = 0.0
        _remove(upper, order, count, stop, pull, step)
        count -= 1
    return count


@loop
def _edges(side: float, l1: float, low: float, high: float) -> tuple[float, float]:
    return max(low, 0.0) if l1 > 0 and side > 0 else low, min(high, 0.0) if l1 > 0 and side < 0 else high


@loop
def _forward(upper: Any, count: int, vector: Any) -> None:
    """vector ← U⁻ᵀ vector"""
    for p in range(count):
        line = pointer(upper, p * upper.shape[1])
        solved = vector[p] = vector[p] / line[p]
        for i in range(p + 1, count):
            vector[i] -= solved * line[i]


@loop
def _append(matrix: Any, ridge: Any, upper: Any, order: Any, count: int, j: int, work: Any) -> bool:
    """Write variable j's column of the factor after the others, and say whether it is independent of them."""
    for p in range(count):
        work[p] = matrix[j, order[p]]
    _forward(upper, count, work)
    whole = left = matrix[j, j] + ridge[j]
    for p in range(count):
        upper[p, count] = work[p]
        left -= work[p] * work[p]
    upper[count, count], order[count] = sqrt(max(left, DEPENDENT * whole)), j
    return left > DEPENDENT * whole


@loop
def _remove(upper: Any, order: Any, count: int, place: int, pull: Any, spare: Any) -> None:
    """Close up the factor, `order` and `pull` over one place. Givens rotations fold its row into the later ones."""
    stride, last = upper.shape[1], count - 1
    for p in range(place + 1):
        line = pointer(upper, p * stride)
        for i in range(place, last):
            line[i] = line[i + 1]
    for i in range(place, last):
        spare[i], order[i], pull[i] = upper[place, i], order[i + 1], pull[i + 1]
    for p in range(place, last):
        line, below = pointer(upper, p * stride), pointer(upper, (p + 1) * stride + 1)
        radius = sqrt(below[p] * below[p] + spare[p] * spare[p])
        cosine, sine = below[p] / radius, spare[p] / radius
        for i in range(p, last):
            line[i], spare[i] = cosine * below[i] + sine * spare[i], cosine * spare[i] - sine * below[i]
