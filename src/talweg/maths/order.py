"""How fast a run converged, read from its errors."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from talweg.errors import InputError


@dataclass(frozen=True)
class Order:
    kind: Literal["none", "sublinear", "linear", "superlinear", "quadratic"]
    #: q in eₖ₊₁ ≈ C eₖ^q.
    order: float = 1.0
    #: What a step multiplies the error by, in the end.
    factor: float = 1.0
    #: p in eₖ ≈ C/kᵖ, when sublinear.
    power: float | None = None


def convergence_order(errors: Any) -> Order:
    """Classify errors e₀, e₁, ..., such as f − f* or ‖w − w*‖ along a path. A floor of rounding is ignored.

    >>> found = convergence_order(0.8 ** np.arange(50))
    >>> found.kind, round(found.factor, 6)
    ('linear', 0.8)
    """
    e = np.asarray(errors, dtype=np.float64)
    if e.ndim != 1 or not np.isfinite(e).all():
        raise InputError("errors must be a sequence of finite numbers")
    e = e[: np.argmax(np.append(e, 0.0) <= 0)]
    if len(e) and e.min() < 1e-12 * e.max():  # what lies near the lowest may be rounding
        e = e[: np.argmax(e <= 100 * e.min())]
    if len(e) < 4:
        raise InputError(f"it takes 4 errors above rounding level to see an order, and there are {len(e)}")
    logs = np.log(e)
    falls = -np.diff(logs[-4:])
    # Every fall in the logarithm is q times the one before. The dips of an oscillation end in a rise instead.
    if falls[0] > 0 and falls[-1] > 2 and (falls[1:] > 1.2 * falls[:-1]).all() and logs[-4] == logs[:-3].min():
        order = float(falls[-1] / falls[-2])
        return Order("quadratic" if order > 1.8 else "superlinear", order, 0.0)
    envelope = np.maximum.accumulate(logs[::-1])[::-1]
    k = np.arange(max(len(e) // 4, 1), len(e))
    _, linear_misfit, *_ = np.polyfit(k, envelope[k], 1, full=True)
    (power, _), power_misfit, *_ = np.polyfit(np.log(k), envelope[k], 1, full=True)
    if envelope[k[0]] - envelope[-1] < 1e-9 or e[-1] >= e[0]:
        return Order("none")
    if power_misfit.sum() < linear_misfit.sum():
        return Order("sublinear", power=float(-power))
    late = k[k >= min(len(e) // 2, len(e) - 2)]
    return Order("linear", factor=math.exp(np.polyfit(late, envelope[late], 1)[0]))
