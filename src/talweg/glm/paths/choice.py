"""Which solver takes each alpha of a path: the screened one wherever it suits and succeeds, or else the general one."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from talweg.glm.paths.columns import Columns, Targets
from talweg.glm.paths.newton import TrialFit
from talweg.glm.paths.screened import ScreenedPath
from talweg.maths.losses.base import Loss
from talweg.maths.penalties.base import Penalty
from talweg.maths.penalties.group_lasso import GroupLasso

#: A group's own block of the Hessian is decomposed whole, which is cheap up to this size.
MAX_GROUP = 500
#: Without a norm every column is in use, and past so many the general solver's L-BFGS is quicker.
MAX_RIDGE = 1000
#: After so many fits in a row that the screened solver cannot finish, the general one takes the rest of the path.
MAX_UNSETTLED = 3

T = TypeVar("T")


class ProvedFit(NamedTuple):
    fit: TrialFit
    objective: float
    gap: float


def screened_path(
    columns: Columns, targets: Targets, unit: Penalty, intercept: bool, tol: float, points: int
) -> ScreenedPath | None:
    """For so many alphas under the penalty of alpha = 1, or None if the general solver should take them all."""
    if not _suits_screening(targets.loss, unit):
        return None
    screened = ScreenedPath(columns, targets, unit, intercept, tol, points)
    return None if screened.is_suspect else screened


def follow(
    screened: ScreenedPath | None,
    alphas: list[float],
    in_general: Callable[[float, np.ndarray | None], T],
    hands_over: Callable[[TrialFit], bool] = lambda fit: False,
) -> Iterator[ProvedFit | T]:
    """A fit for each of the falling alphas, made only when it is asked for.

    `in_general` takes any alpha that the screened solver does not prove, with the coefficients that it reached, if any.
    It also takes all the alphas after a proved fit that `hands_over` accepts, starting from that fit.
    """
    done, unsettled, start = 0, 0, None
    for fit, objective, gap in screened.follow([each for each in alphas if each]) if screened else ():
        assert screened
        done += 1
        if gap <= screened.tol * abs(objective):
            unsettled = 0
            yield ProvedFit(fit, objective, gap)
            if hands_over(fit):
                start = fit.whole(screened.count)
                break
            continue
        yield in_general(fit.alpha, fit.whole(screened.count) if math.isfinite(objective) else None)
        unsettled = 0 if fit.settled else unsettled + 1
        if unsettled == MAX_UNSETTLED:
            break
    for alpha in alphas[done:]:
        yield in_general(alpha, start)
        start = None


def _suits_screening(loss: Loss, unit: Penalty) -> bool:
    if not (loss.smooth and loss.outputs == 1 and math.isfinite(loss.floor)):
        return False
    if isinstance(unit, GroupLasso) and (unit.bounds or np.bincount(unit.groups).max() > MAX_GROUP):
        return False
    return int(np.count_nonzero(unit.l1 == 0)) <= MAX_RIDGE
