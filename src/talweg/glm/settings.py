"""What a caller may ask of a fit, checked once for every front end."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from talweg.errors import InputError
from talweg.maths.methods.named import method_named
from talweg.maths.methods.rule import Method


@dataclass(frozen=True)
class Settings:
    #: A number, or "auto" to choose one on held-out rows.
    alpha: float | str = 1e-4
    l1_ratio: float = 0.0
    #: These three are checked against the columns, by `make_penalty`.
    penalty_factor: Any = None
    bounds: Any = None
    groups: Any = None
    fit_intercept: bool = True
    standardize: bool = False
    optimizer: str | Method = "auto"
    tol: float | None = None
    max_epochs: int | None = None
    batch_size: int | None = None
    shuffle: bool = True
    n_jobs: int | None = -1
    random_state: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, str) and self.alpha == "auto"):
            self._check("alpha", Real, 0, math.inf, 'a finite number, zero or more, or "auto"')
        self._check("l1_ratio", Real, 0, 1, "a number from 0 to 1")
        self._check("tol", Real, 0, math.inf, "a finite number, zero or more", optional=True)
        self._check("max_epochs", Integral, 1, math.inf, "a whole number, 1 or more", optional=True)
        self._check("batch_size", Integral, 1, math.inf, "a whole number, 1 or more", optional=True)
        self._check("n_jobs", Integral, -math.inf, math.inf, "a whole number", optional=True)
        self._check("random_state", Integral, 0, 2**63 - 1, "a whole number, zero or more")
        for name in ("fit_intercept", "standardize", "shuffle"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.n_jobs == 0:
            raise InputError("n_jobs must not be 0: give a number of threads, or -1 for one per core")
        if method_named(self.optimizer) is None and self.batch_size is not None:
            raise InputError('batch_size needs a named optimizer such as "sgd": "auto" chooses its own')

    def _check(self, name: str, kind: Any, low: float, high: float, need: str, optional: bool = False) -> None:
        value = getattr(self, name)
        if value is None and optional:
            return
        if not (isinstance(value, kind) and math.isfinite(value) and low <= value <= high):
            raise InputError(f"{name} must be {need}, not {value!r}")
