"""D², the share of a regressor's own loss that it explains."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit

from talweg.errors import InputError, Option
from talweg.glm.checks import check_offset, check_targets, check_weight
from talweg.maths.losses.base import Loss

#: Bisection alone crosses the whole range of a float in about this many steps.
MAX_ROOT_STEPS = 2200


def d2_score(loss: Loss, y: np.ndarray, predicted: np.ndarray, weight: object, offset: object) -> float:
    """1 − (mean loss)/(mean loss of the best constant score, added to any offset)."""
    if not math.isfinite(loss.floor):
        raise InputError(Option("scoring", "d2"), f" needs a loss with a floor, and the {loss.name} loss has none")
    weights = check_weight(1.0 if weight is None else weight, len(y))
    offsets = check_offset(0.0 if offset is None else offset, len(y), 1)
    assert weights is not None and offsets is not None
    check_targets(y, weights, loss, intercept=False)
    counted = weights > 0
    y, shift, weights = y[counted].astype(np.float64), offsets[counted, 0], weights[counted]
    with np.errstate(all="ignore"):
        scores = {"identity": np.asarray, "log": np.log, "logit": logit}[loss.link](predicted[counted])
        null = shift + _best_constant(loss, y, shift, weights, float(np.median(scores - shift)))
        left, whole = (float(weights @ (loss.value(y, z) - loss.floor)) for z in (scores, null))
    return 1 - left / whole if whole else float(not left)  # as in R², where every target is the same


def _best_constant(loss: Loss, y: np.ndarray, shift: np.ndarray, weight: np.ndarray, guess: float) -> float:
    """The root of the mean slope, which rises since the loss is convex."""

    def slope(constant: float) -> float:
        return float(weight @ loss.slope(y, shift + constant))

    near, side = guess, np.sign(slope(guess))
    step = math.ulp(guess) if guess else math.ulp(1.0)
    while side and math.isfinite(far := guess - side * step):
        if np.sign(slope(far)) != side:
            return brentq(slope, near, far, xtol=math.ulp(0.0), maxiter=MAX_ROOT_STEPS, disp=False)
        near, step = far, 2 * step
    return near
