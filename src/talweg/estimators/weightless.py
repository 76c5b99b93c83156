"""Classes whose rows all have weight zero. As in scikit-learn they stay among the classes, with scores of their own.

Under a likelihood with an intercept such a class has no finite optimum: F falls for ever as the class's intercept
does, towards the minimum of the problem that lacks the class. So that problem is solved, and the class is added
with coefficients of zero and an intercept at which its probability rounds to zero. F is then the same number, and
the gap bounds its distance from the infimum. Every other problem is solved with all of its classes.
"""

from typing import Any

import numpy as np

from talweg.estimators.base import Fit
from talweg.estimators.dask_arrays import Chunk, Chunks
from talweg.glm.fit import Solution
from talweg.glm.result import Progress, Result
from talweg.glm.settings import Settings
from talweg.maths.losses.base import Loss
from talweg.maths.losses.logistic import Logistic
from talweg.maths.losses.registry import is_builtin
from talweg.maths.losses.softmax import Softmax

#: exp(−750) rounds to zero. Minus infinity would do as well, but calibration and stacking need finite scores.
MARGIN = 750.0


def has_no_optimum(loss: Loss, weighted: np.ndarray, intercept: bool) -> bool:
    """Whether the classes that `weighted` leaves out must be left out of the solve."""
    return intercept and type(loss) in (Logistic, Softmax) and not weighted.all()


def fit_weighted(fit: Fit, weighted: np.ndarray, loss: Loss, settings: Settings, **options: Any) -> Solution:
    """A softmax fit of all the classes, from a `fit` that knows of only the `weighted` ones, two or more."""
    labels = [label for label, kept in zip(options["labels"], weighted, strict=True) if kept]
    start = None if options["start"] is None else options["start"][weighted]
    # Two classes take softmax too, since the penalty of its two rows is not that of the logistic loss's one.
    found = fit(Softmax(len(labels)), settings, **options | {"labels": labels, "start": start})
    coef, intercept = np.zeros((len(weighted), found.coef.shape[1])), np.zeros(len(weighted))
    coef[weighted], intercept[weighted] = found.coef, found.intercept
    return Solution(coef, _lowered(intercept, weighted), found.result)


def fit_whole(fit: Fit, weighted: np.ndarray, loss: Loss, settings: Settings, **options: Any) -> Solution:
    """A fit of all the classes. A hinge is zero for any intercept below −1, so take one that never wins."""
    found = fit(loss, settings, **options)
    if settings.fit_intercept and is_builtin(loss) and len(found.intercept) > 1 and not weighted.all():
        return found._replace(intercept=_lowered(found.intercept, weighted))
    return found


def fit_constant(columns: int, weighted: np.ndarray, loss: Loss, settings: Settings, **_: Any) -> Solution:
    """The model that is sure of the only class with any weight. Its F is zero, and none is lower."""
    intercept = np.where(weighted, 0.0, -MARGIN)
    if len(weighted) == 2:
        intercept = np.diff(intercept)
    trace = (Progress(0, 0.0, 0.0, 0.0, 0.0),)
    message = "Converged: only one class has any weight, and the model gives it probability 1."
    result = Result(0.0, 0.0, "converged", message, "closed form", "only one class has any weight", 0.0, 0.0, trace)
    return Solution(np.zeros((len(intercept), columns)), intercept, result)


def _lowered(intercept: np.ndarray, weighted: np.ndarray) -> np.ndarray:
    return np.where(weighted, intercept, min(intercept.min(), 0.0) - MARGIN)


def raised(intercept: Any, weighted: np.ndarray, arriving: np.ndarray) -> np.ndarray:
    """Intercepts from which the `arriving` classes, which had no weight, can be learned."""
    if not arriving.any():
        return intercept
    return np.zeros(1) if len(intercept) == 1 else np.where(arriving, intercept[weighted].min(), intercept)


class ChunksOfAllClasses(Chunks):
    """Dask chunks whose classes include those with no weight."""

    def classes(self, class_weight: Any) -> np.ndarray:
        weighted = super().classes(class_weight)
        labels = np.array(sorted({label for totals in self.cluster.ask(Chunk.totals) for label in totals}))
        factors = np.zeros(len(labels))
        factors[np.isin(labels, weighted)] = self.factors
        self.factors = factors
        return labels
