"""Scores and probabilities from fitted coefficients."""

from functools import singledispatch
from typing import Any

import numpy as np

from talweg.blocks.matrix import as_matrix, check_finite, is_canonical
from talweg.kernels import passes
from talweg.maths.losses.base import Loss


@singledispatch
def linear_scores(X: Any, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """A row of scores per row of X, in float64."""
    X = as_matrix(X)
    is_canonical(X)  # order does not matter to a product, but an index out of range does
    z = passes.scores(X, np.arange(X.shape[0]), np.column_stack([coef, intercept]))
    if not np.isfinite(z).all():
        check_finite(X)
    return z


def class_probabilities(loss: Loss, scores: np.ndarray) -> np.ndarray:
    """A column per class."""
    return loss.mean(scores) if scores.shape[1] > 1 else loss.mean(np.hstack([-scores, scores]))
