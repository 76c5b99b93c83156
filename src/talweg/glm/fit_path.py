"""Fits a path of penalties to arrays in memory, with every point certified."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.matrix import as_matrix, is_canonical
from talweg.blocks.memory import rows_of
from talweg.blocks.rows import Rows
from talweg.blocks.threads import serial_blas, thread_count
from talweg.errors import ConvergenceWarning, InputError, Option
from talweg.glm.certificate.monitor import default_tol
from talweg.glm.checks import check_offset, check_targets, check_weight
from talweg.glm.oracle import Oracle
from talweg.glm.paths.choice import ProvedFit, follow, screened_path
from talweg.glm.paths.columns import Columns, Targets
from talweg.glm.paths.largest_alpha import null_fit
from talweg.glm.paths.result import PenaltyPath
from talweg.glm.paths.subsets import SubsetStarts
from talweg.glm.problem import Problem, penalty_of
from talweg.glm.selection.grid import alpha_grid
from talweg.glm.settings import Settings
from talweg.inputs import numbers
from talweg.maths.losses.base import Loss

#: The default grid has so many alphas, and falls to this share of its first: further where the rows are enough.
COUNT, TALL_RATIO, WIDE_RATIO = 100, 1e-4, 1e-2
#: The first alpha is raised by this share, so that rounding cannot let a column in.
MARGIN = 1e-10
#: The most coefficients that a path may hold, which take 16 GB.
MAX_COEFFICIENTS = 2 * 10**9


class PathPoint(NamedTuple):
    #: The columns that may be in use, and a row of their coefficients for each score.
    columns: np.ndarray | slice
    coef: np.ndarray
    intercept: np.ndarray | float
    objective: float
    gap: float
    #: Why it has not converged, if so.
    failure: str = ""


def fit_path(
    X: Any,
    y: np.ndarray,
    loss: Loss,
    settings: Settings,
    alphas: Any = None,
    eps: float | None = None,
    *,
    labels: Sequence[Any] = (),
    weight: Any = None,
    offset: Any = None,
) -> PenaltyPath:
    """X is an array, or a CSR or CSC matrix. With `labels`, y holds the codes 0, 1, 2, ..."""
    scores = len(labels) if len(labels) > 2 else 1
    weight, offset = check_weight(weight, len(y)), check_offset(offset, len(y), scores)
    check_targets(y, weight, loss, settings.fit_intercept)
    count, given = _checked_alphas(alphas, eps, scores * X.shape[1])
    if not isinstance(X, np.ndarray) and not is_canonical(as_matrix(X if X.format == "csr" else X.T)):
        X = X.copy()
        X.sum_duplicates()
    parts = [(y, offset)]
    if scores > loss.outputs:  # each class against the rest
        parts = [(y == k, None if offset is None else offset[:, [k]]) for k in range(scores)]
    with serial_blas(), np.errstate(all="ignore"):
        columns = Columns(X, thread_count(settings.n_jobs))
        tasks = [PathTask(columns, target, weight, shift, loss, settings, count) for target, shift in parts]
        grid = _default_grid(tasks, count, eps) if given is None else given
        coefs, intercepts = np.zeros((count, scores, X.shape[1])), np.zeros((count, scores))
        objectives, gaps, failures = np.zeros(count), np.zeros(count), dict[int, str]()
        for first in range(0, scores, loss.outputs):
            own = slice(first, first + loss.outputs)
            for k, point in enumerate(tasks.pop(0).follow(grid.tolist())):
                coefs[k, own][:, point.columns], intercepts[k, own] = point.coef, point.intercept
                objectives[k], gaps[k] = objectives[k] + point.objective, gaps[k] + point.gap
                if point.failure:
                    failures[k] = point.failure
    if failures:
        k = min(failures)
        which = f"{len(failures)} of the path's {count} fits did not converge. The first is at alpha={grid[k]:.3g}."
        warnings.warn(f"{which} {failures[k]}", ConvergenceWarning, stacklevel=3)
    if scores == 1:
        coefs, intercepts = coefs[:, 0], intercepts[:, 0]
    return PenaltyPath(grid, coefs, intercepts, objectives, gaps, ~np.isin(np.arange(count), list(failures)))


class PathTask:
    """One problem's path. The general solver, and the copy of X that it may need, are made only if they are used."""

    def __init__(
        self, columns: Columns, y: np.ndarray, weight: Any, offset: Any, loss: Loss, settings: Settings, count: int
    ) -> None:
        self.y, self.weight, self.offset, self.loss, self.settings = y, weight, offset, loss, settings
        self.X, self.threads = columns.X, columns.threads
        self.tol = default_tol(loss) if settings.tol is None else settings.tol
        self.unit = penalty_of(columns.count, lambda: self.rows, replace(settings, alpha=1.0))
        #: The least alpha that holds the penalised coefficients at zero, and all the coefficients there.
        self.null: tuple[float, np.ndarray] | None = None
        #: The message of a fit that found the classes separable. No smaller alpha has an optimum either.
        self.separation = ""
        targets = Targets(loss, y, weight, None if offset is None else offset[:, 0])
        self.screened = screened_path(columns, targets, self.unit, settings.fit_intercept, self.tol, count)

    @cached_property
    def rows(self) -> Rows:
        X = self.X if isinstance(self.X, np.ndarray) else self.X.tocsr()
        return rows_of(X, self.y, self.weight, self.offset, self.threads)

    @cached_property
    def general(self) -> SubsetStarts:
        problem = Problem(self.rows, self.loss, self.unit, self.settings.fit_intercept, self.settings.random_state)
        return SubsetStarts(Oracle(problem))

    def largest_alpha(self) -> float:
        if self.screened and (alpha := self.screened.largest_alpha) is not None:
            return alpha
        self.null = alpha, W = null_fit(self.general.oracle)
        if self.screened:
            self.screened.begin_at(alpha, W[0])
        return alpha

    def follow(self, alphas: list[float]) -> Iterator[PathPoint]:
        for point in follow(self.screened, alphas, self._in_general):
            if isinstance(point, ProvedFit):
                fit, objective, gap = point
                yield PathPoint(fit.columns, fit.w, fit.intercept, objective, gap, self.separation)
            else:
                yield point

    def _in_general(self, alpha: float, likely: np.ndarray | None) -> PathPoint:
        if self.null and alpha >= self.null[0]:
            likely = self.null[1]
        W, result = self.general.certified(alpha, self.settings, likely)
        if result.status == "separable":
            self.separation = result.message
        failure = self.separation if result.converged else result.message
        return PathPoint(slice(None), W[:, :-1], W[:, -1], result.objective, result.gap, failure)


def _default_grid(tasks: list[PathTask], count: int, eps: float | None) -> np.ndarray:
    unit, (rows, columns), weight = tasks[0].unit, tasks[0].X.shape, tasks[0].weight
    if not unit.penalises:
        raise InputError("every ", Option("penalty_factor"), " is zero, so alpha changes nothing and there is no path")
    if unit.has_norm:
        # Where no alpha lets a column in, as for a constant target, any grid serves.
        top = max(task.largest_alpha() for task in tasks) * (1 + MARGIN) or 1.0
        return top * np.geomspace(1, eps or (WIDE_RATIO if columns > rows else TALL_RATIO), count)
    # No ridge makes a coefficient zero, so its path spans the alphas that cross-validation would try.
    effective = rows if weight is None else 1 / np.square(weight / weight.sum()).sum()
    grids = [alpha_grid(task.general.oracle, effective).alphas for task in tasks]
    top = max(grid[0] for grid in grids)
    return np.geomspace(top, top * eps if eps else min(grid[-1] for grid in grids), count)


def _checked_alphas(alphas: Any, eps: Any, width: int) -> tuple[int, np.ndarray | None]:
    """How many alphas there are, and the alphas themselves, falling, if they are given."""
    if eps is not None and not (isinstance(eps, Real) and 0 < float(eps) < 1):
        raise InputError(Option("eps"), f" must be a number between 0 and 1, not {eps!r}")
    given, need = None, " must be a count of 1 or more, or a list of numbers that are zero or more"
    if alphas is None or (isinstance(alphas, Integral) and not isinstance(alphas, bool)):
        count = COUNT if alphas is None else int(alphas)
    elif isinstance(alphas, str) or (given := numbers("alphas", alphas)).ndim != 1 or (given < 0).any():
        raise InputError(Option("alphas"), f"{need}, not {alphas!r:.80}")
    elif eps is not None:
        raise InputError(Option("eps"), " sets the end of the default grid, so it cannot go with a list of alphas")
    else:
        given = np.sort(np.asarray(given))[::-1].copy()
        count = len(given)
    if count < 1:
        raise InputError(Option("alphas"), f"{need}, not {alphas!r}")
    if count * width > MAX_COEFFICIENTS:
        raise InputError(f"{count:,} alphas of {width:,} coefficients each are too many to hold: give fewer alphas")
    return count, given
