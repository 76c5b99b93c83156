"""Bounds on the coefficients, as sweeps apply them to one coefficient at a time."""

from typing import Any

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import loop
from talweg.maths.elementary import clip
from talweg.maths.penalties.base import Penalty


def bounds_array(penalty: Penalty) -> np.ndarray | None:
    """Each column's two ends side by side. For None, a kernel is compiled with no trace of bounds."""
    return np.column_stack([penalty.low, penalty.high]) if penalty.bounds else None


@loop
def bounded(w: float, bounds: Any, j: int) -> float:
    """w within the bounds of column j. In one dimension, that completes any proximal step."""
    if bounds is None:
        return w
    ends = pointer(bounds, 2 * j)
    return clip(w, ends[0], ends[1])
