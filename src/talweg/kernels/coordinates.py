"""Loops that minimise a quadratic plus an L1 term, with the matrix in hand."""

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel
from talweg.maths.elementary import soft_threshold, sqrt


@kernel
def coordinate_sweeps(
    matrix: np.ndarray, l1: np.ndarray, movable: np.ndarray, x: np.ndarray, slope: np.ndarray, sweeps: int
) -> None:
    """Minimise over each variable in turn, keeping `slope` up to date."""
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


@kernel
def face_minimum(upper: np.ndarray, pull: np.ndarray, signs: np.ndarray, x: np.ndarray, move: np.ndarray) -> None:
    """Minimise Δ·UᵀU·Δ/2 − pull·Δ from x, holding at zero each variable that would lose its sign.

    Each one held is taken out of the factor U by rotations. Everything is overwritten.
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
            if (x[j] + share * step[j]) * signs[j] < 0:
                share, stop = -x[j] / step[j], j
        for j in range(size):
            x[j] += share * step[j]
            x[j] = 0.0 if j == stop or x[j] * signs[j] < 0 else x[j]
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
