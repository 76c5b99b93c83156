"""What a caller may ask of a fit, checked once for every front end."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from talweg.errors import InputError, Option
from talweg.maths.methods.named import method_named
from talweg.maths.methods.rule import Method
from talweg.options import ALPHA_RULES, ModelOptions, SolverOptions

#: Compiled samplers hold the seed in a signed 64-bit integer.
MAX_SEED = 2**63 - 1


@dataclass(frozen=True)
class Settings:
    """The penalty of a linear model, and how to solve for its coefficients.

    Parameters
    ----------
    alpha : float, "auto" or "1se"
        The strength of the penalty. With "auto" or "1se" it is chosen on held-out rows.
    l1_ratio : float
        The penalty's share of L1, from 0 to 1.
    penalty_factor, bounds, groups : array-like, optional
        A factor on each group's penalty, the lowest and highest coefficients, and each column's group.
    fit_intercept : bool
        Whether each score has an intercept, which is never penalised.
    standardize : bool
        Whether the penalty treats the columns as if each had unit variance.
    optimizer : str or Method
        "auto", a method's name, or a method.
    tol : float, optional
        The relative duality gap to prove. The default depends on whether the loss is smooth.
    max_epochs : int, optional
        The most epochs to run.
    batch_size : int, optional
        The rows in each step of a named method.
    shuffle : bool
        Whether a stochastic method takes the rows in a new order in each epoch.
    n_jobs : int, optional
        The number of threads, or -1 for one per core.
    random_state : int
        The seed for sampling and shuffling.
    total_count : float, optional
        The sum of the weights, if each is a count of identical rows. Folds then divide a row's copies among them.
    folds : ndarray of int8, optional
        The fold of each row, from 0 to 4, if the caller has chosen them.
    """

    alpha: float | str = ModelOptions.alpha
    l1_ratio: float = ModelOptions.l1_ratio
    #: These three are checked against the columns, by `make_penalty`.
    penalty_factor: Any = None
    bounds: Any = None
    groups: Any = None
    fit_intercept: bool = True
    standardize: bool = False
    optimizer: str | Method = SolverOptions.optimizer
    tol: float | None = SolverOptions.tol
    max_epochs: int | None = SolverOptions.max_epochs
    batch_size: int | None = None
    shuffle: bool = True
    n_jobs: int | None = -1
    random_state: int = SolverOptions.seed
    total_count: float | None = None
    folds: Any = None

    def __post_init__(self) -> None:
        if not self.chooses_alpha:
            self._check("alpha", Real, 0, math.inf, 'a finite number, zero or more, or "auto" or "1se"')
        self._check("l1_ratio", Real, 0, 1, "a number from 0 to 1")
        self._check("tol", Real, 0, math.inf, "a finite number, zero or more", optional=True)
        self._check("max_epochs", Integral, 1, math.inf, "a whole number, 1 or more", optional=True)
        self._check("batch_size", Integral, 1, math.inf, "a whole number, 1 or more", optional=True)
        self._check("n_jobs", Integral, -math.inf, math.inf, "a whole number", optional=True)
        self._check("random_state", Integral, 0, MAX_SEED, "a whole number, zero or more")
        for name in ("fit_intercept", "standardize", "shuffle"):
            if getattr(self, name) not in (True, False):
                raise InputError(Option(name), f" must be True or False, not {getattr(self, name)!r}")
        if self.n_jobs == 0:
            raise InputError(Option("n_jobs"), " must not be 0: give a number of threads, or -1 for one per core")
        if method_named(self.optimizer) is None and self.batch_size is not None:
            raise InputError(Option("batch_size"), ' needs a named optimizer such as "sgd": "auto" chooses its own')

    @property
    def chooses_alpha(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha in ALPHA_RULES

    def _check(self, name: str, kind: Any, low: float, high: float, need: str, optional: bool = False) -> None:
        value = getattr(self, name)
        if value is None and optional:
            return
        if not (isinstance(value, kind) and math.isfinite(value) and low <= value <= high):
            raise InputError(Option(name), f" must be {need}, not {value!r}")
