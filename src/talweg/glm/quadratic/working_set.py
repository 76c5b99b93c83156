"""The columns that a Newton step may move, where a penalty or bounds hold most of the others still."""

import numpy as np

from talweg.glm.oracle import Oracle
from talweg.glm.problem import Point

#: A column joins once its gradient is this share of what it takes to leave zero, since the step may supply the rest.
NEARLY_VIOLATING = 0.9
#: So many columns may always join at once.
MIN_GROWTH = 100
#: With this many rows for each column, the rows determine them all, and there is no need to grow by stages.
SAFE_ROWS_PER_COLUMN = 4


def working_set(oracle: Oracle, point: Point, nearly: float = NEARLY_VIOLATING) -> np.ndarray:
    """The columns in use and those that violate optimality. If those are many, it at most doubles, worst first."""
    penalty, W = oracle.problem.penalty, point.W
    slope = oracle.centred(oracle.smooth_gradient(point))
    used = penalty.face(W, slope, release=False).free.max(axis=0)
    if penalty.bounds:
        violation = penalty.dual_norm(np.where(penalty.room(W, -slope) > 0, slope, 0.0)).max(axis=0)
        # Those that only a bound holds are ranked by the decrease that each would bring alone.
        gain = (slope**2).max(axis=0) / np.append(np.maximum(oracle.mean_squares, 1e-300), 1.0)
        released = penalty.face(W, slope, release=True).free.any(axis=0) & (violation <= 1)
        violation = np.where(released, 1 + gain / (gain.max() or 1.0), violation)
    else:
        violation = penalty.dual_norm(slope).max(axis=0)
    violation = np.where(used | ~oracle.movable, 0.0, violation)[:-1]
    used = used[:-1]
    count = int(used.sum())
    used[strongest(violation, nearly, count, oracle.problem.rows.count // SAFE_ROWS_PER_COLUMN - count)] = True
    return np.flatnonzero(used)


def strongest(violations: np.ndarray, least: float, most: int, harmless: int = 0) -> np.ndarray:
    """Where the violations exceed `least`. Past a `harmless` number of those, only about the `most` largest.

    Ties stay, so no group is split.
    """
    places, most = (violations > least).nonzero()[0], max(most, MIN_GROWTH)
    if len(places) > max(most, harmless):
        places = places[violations[places] >= np.partition(violations[places], -most)[-most]]
    return places
