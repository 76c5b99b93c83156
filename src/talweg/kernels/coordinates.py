"""Loops that minimise a quadratic plus an L1 term within bounds, with the matrix in hand."""

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel
from talweg.maths.elementary import clip, soft_threshold, sqrt

#: Coordinate descent stops once a sweep gains less than this share of the gain so far.
MIN_GAIN = 1e-6


@kernel
def coordinate_sweeps(
    matrix: np.ndarray,
    l1: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    movable: np.ndarray,
    x: np.ndarray,
    slope: np.ndarray,
    sweeps: int,
) -> None:
    """Minimise over each variable in turn, keeping `slope` up to date."""
    size, gradient, total = len(x), pointer(slope, 0), 0.0
    for _ in range(sweeps):
        decrease = 0.0
        for j in movable:
            line = pointer(matrix, j * size)
            new = clip(soft_threshold(x[j] - gradient[j] / line[j], l1[j] / line[j]), low[j], high[j])
            change, x[j] = new - x[j], new
            if change != 0:
                decrease += line[j] * change * change / 2
                for i in range(size):
                    gradient[i] += change * line[i]
        total += decrease
        if decrease <= MIN_GAIN * total:
            break


@kernel
def face_minimum(
    upper: np.ndarray, pull: np.ndarray, low: np.ndarray, high: np.ndarray, x: np.ndarray, move: np.ndarray
) -> None:
    """Minimise Δ·UᵀU·Δ/2 − pull·Δ from x, holding each variable that reaches `low` or `high`.

    Each one held is taken out of the factor U by Givens rotations. Everything is overwritten.
    """
    size, step = len(x), pointer(move, 0)
    for _ in range(size + 1):
        for j in range(size):
            step[j] = pull[j]
        for j in range(size):
            line = pointer(upper, j * size)
            solved = step[j] = step[j] / line[j]
            for i in range(j + 1, size):
                step[i] -= solved * line[i]
        for j in range(size - 1, -1, -1):
            line, known = pointer(upper, j * size), 0.0
            for i in range(j + 1, size):
                known += line[i] * step[i]
            step[j] = (step[j] - known) / line[j]
        share, stop = 1.0, -1
        for j in range(size):
            edge = high[j] if step[j] > 0 else low[j]
            if abs(share * step[j]) > abs(edge - x[j]):
                share, stop = (edge - x[j]) / step[j], j
        for j in range(size):
            edge = high[j] if step[j] > 0 else low[j]
            x[j] = edge if j == stop else clip(x[j] + share * step[j], low[j], high[j])
            pull[j] *= 1 - share
        if stop < 0:
            return
        spare = pointer(upper, stop * size)
        for j in range(stop + 1, size):
            line = pointer(upper, j * size)
            radius = sqrt(line[j] * line[j] + spare[j] * spare[j])
            cosine, sine = line[j] / radius, spare[j] / radius
            for i in range(j, size):
                line[i], spare[i] = cosine * line[i] + sine * spare[i], cosine * spare[i] - sine * line[i]
        for j in range(size):
            spare[j] = upper[j, stop] = 0.0
        spare[stop], pull[stop] = 1.0, 0.0
