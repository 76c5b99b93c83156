"""How fast a run converged, read from its errors."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from talweg.errors import InputError

#: Errors that have fallen by this factor may have reached the floor that rounding sets.
ROUNDING_LEVEL = 1e-12
#: Errors within this factor of such a floor are left out, since rounding scatters them.
FLOOR_MARGIN = 100
#: It takes three decrements, and so four errors, to see the same ratio twice.
MIN_ERRORS = 4
#: Estimates of q above these count as more than 1 and as 2. They leave room for the error of so short a sample.
SUPERLINEAR_ORDER = 1.2
QUADRATIC_ORDER = 1.8
#: A superlinear run's last step lowers ln e by more than this, which the wobble of a slow run does not.
MIN_LAST_DECREMENT = 2
#: A fall in ln e below this is no progress.
MIN_PROGRESS = 1e-9


@dataclass(frozen=True)
class Order:
    """The kind of convergence that a sequence of errors shows, and its constants."""

    kind: Literal["none", "sublinear", "linear", "superlinear", "quadratic"]
    #: q in eₖ₊₁ ≈ C eₖ^q.
    order: float = 1.0
    #: What a step multiplies the error by, in the end.
    factor: float = 1.0
    #: p in eₖ ≈ C/kᵖ, when sublinear.
    power: float | None = None


def convergence_order(errors: Any) -> Order:
    """Classify a sequence of errors as sublinear, linear, superlinear or quadratic.

    Parameters
    ----------
    errors : array_like
        e₀, e₁, ..., such as f − f* or ‖w − w*‖ along a path. A floor of rounding is ignored.

    Returns
    -------
    Order
        The `kind` of convergence, with its `order`, `factor` and `power`.

    Examples
    --------
    >>> found = convergence_order(0.8 ** np.arange(50))
    >>> found.kind, round(found.factor, 6)
    ('linear', 0.8)
    """
    e = np.asarray(errors, dtype=np.float64)
    if e.ndim != 1 or not np.isfinite(e).all():
        raise InputError("errors must be a sequence of finite numbers")
    e = e[: np.argmax(np.append(e, 0.0) <= 0)]
    if len(e) and e.min() < ROUNDING_LEVEL * e.max():
        e = e[: np.argmax(e <= FLOOR_MARGIN * e.min())]
    if len(e) < MIN_ERRORS:
        raise InputError(f"it takes {MIN_ERRORS} errors above rounding level to see an order, and there are {len(e)}")
    logs = np.log(e)
    decrements = -np.diff(logs[-MIN_ERRORS:])
    # At order q each decrement of the logarithm is q times the one before.
    accelerates = decrements[0] > 0 and (decrements[1:] > SUPERLINEAR_ORDER * decrements[:-1]).all()
    # The dip of an oscillation accelerates too, but does not start from the lowest error so far.
    from_lowest = logs[-MIN_ERRORS] == logs[: 1 - MIN_ERRORS].min()
    if accelerates and from_lowest and decrements[-1] > MIN_LAST_DECREMENT:
        order = float(decrements[-1] / decrements[-2])
        return Order("quadratic" if order > QUADRATIC_ORDER else "superlinear", order, factor=0.0)
    envelope = np.maximum.accumulate(logs[::-1])[::-1]
    k = np.arange(max(len(e) // 4, 1), len(e))  # the first quarter is taken for a transient
    _, linear_residual, *_ = np.polyfit(k, envelope[k], 1, full=True)
    (power, _), power_residual, *_ = np.polyfit(np.log(k), envelope[k], 1, full=True)
    if envelope[k[0]] - envelope[-1] < MIN_PROGRESS or e[-1] >= e[0]:
        return Order("none")
    if power_residual.sum() < linear_residual.sum():
        return Order("sublinear", power=float(-power))
    late = k[k >= min(len(e) // 2, len(e) - 2)]
    return Order("linear", factor=math.exp(np.polyfit(late, envelope[late], 1)[0]))
