"""Each solver set to a problem's objective, as a function of one setting that runs from loose to tight."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import scipy.sparse as sp
from race_problems import Problem
from sklearn import linear_model

Peer = tuple[str, Callable[[float], object], Sequence[float]]
TOLERANCES = [10.0**-k for k in range(-1, 11)]
EPOCHS = [2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256]


def peers(problem: Problem) -> Iterator[Peer]:
    """Those that are installed and can minimise this very objective."""
    (rows, columns), alpha, ratio = problem.X.shape, problem.alpha, problem.l1_ratio
    binary, square_fits = problem.classes == 2, columns * max(problem.classes - 1, 1) < 5000

    def runner(make: Callable[..., object], setting: str, y: object = problem.y, **options: object) -> Callable:
        return lambda value: make(fit_intercept=problem.intercept, **options, **{setting: value}).fit(problem.X, y)

    solvers = ["saga"] if ratio else ["lbfgs", "newton-cg", "newton-cholesky"][: 2 + square_fits]
    make = partial(linear_model.LogisticRegression, C=1 / (alpha * rows), l1_ratio=ratio)
    if problem.loss == "poisson":
        solvers, make = ["lbfgs", "newton-cholesky"], partial(linear_model.PoissonRegressor, alpha=alpha)
    elif problem.loss == "squared":
        solvers = ["sparse_cg", "lsqr" if sp.issparse(problem.X) else "cholesky"]
        make = partial(linear_model.Ridge, alpha=alpha * rows)
    for solver in solvers:
        yield f"scikit-learn {solver}", runner(make, "tol", solver=solver, max_iter=1000), TOLERANCES[2:]
    if find_spec("glum") and problem.classes <= 2 and square_fits:
        family = {"logistic": "binomial", "squared": "normal"}.get(problem.loss, problem.loss)
        make = import_module("glum").GeneralizedLinearRegressor
        yield (
            "glum",
            runner(make, "gradient_tol", problem.y * 1.0, family=family, alpha=alpha, l1_ratio=ratio),
            TOLERANCES,
        )
    if find_spec("skglm") and binary and ratio:
        make = import_module("skglm").SparseLogisticRegression
        yield "skglm", runner(make, "tol", alpha=alpha, l1_ratio=ratio), TOLERANCES[2:]
    if find_spec("snapml") and binary and not ratio and sp.issparse(problem.X):
        make = import_module("snapml").LogisticRegression
        options = {"regularizer": alpha * rows, "tol": 1e-12, "n_jobs": 2, "normalize": False}
        yield "Snap ML", runner(make, "max_iter", **options), EPOCHS
    if find_spec("cyanure") and binary and ratio in (0, 1):
        make = import_module("cyanure.estimators").Classifier
        options = {"loss": "logistic", "penalty": "l1" if ratio else "l2", "lambda_1": alpha, "tol": 1e-12}
        yield "cyanure", runner(make, "max_iter", 2.0 * problem.y - 1, verbose=False, **options), EPOCHS
