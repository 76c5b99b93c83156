"""Fits a linear model to arrays, or to row blocks anywhere. Every front end comes through here."""

import logging
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, singledispatch
from typing import Any, NamedTuple, TypeVar

import numpy as np

from talweg.blocks.matrix import as_matrix, check_finite, is_tidy
from talweg.blocks.rows import Rows, RowsLost, rows_of
from talweg.blocks.threads import serial_blas, thread_count
from talweg.errors import ConvergenceWarning, InputError
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.checks import check_offset, check_targets, check_weight
from talweg.glm.column_stats import survey
from talweg.glm.problem import Problem
from talweg.glm.result import Observer, Result
from talweg.glm.selection.alpha import choose_alpha
from talweg.glm.settings import Settings
from talweg.glm.solvers.choice import solve
from talweg.kernels import passes
from talweg.maths.losses.base import Loss
from talweg.maths.penalty import Penalty

#: A fit gives up once rows are lost this often with no epoch gained between.
MAX_RETRIES = 3

T = TypeVar("T")
#: Given None, it gives rows with no state. Given k, their targets say whether a row is in class k.
RowSource = Callable[[int | None], Rows]


class Solution(NamedTuple):
    #: A row per score.
    coef: np.ndarray
    intercept: np.ndarray
    result: Result


def fit_linear(
    X: Any,
    y: np.ndarray,
    loss: Loss,
    settings: Settings,
    *,
    labels: Sequence[Any] = (),
    weight: Any = None,
    offset: Any = None,
    start: np.ndarray | None = None,
    observer: Observer | None = None,
) -> Solution:
    """Minimise F. With `labels`, y holds the codes 0, 1, 2, ... `start` has the intercepts as a last column."""
    rows = checked_rows(X, y, loss, settings, labels, weight, offset)
    return fit_rows(rows, loss, settings, labels, start, observer)


def checked_rows(
    X: Any, y: np.ndarray, loss: Loss, settings: Settings, labels: Sequence[Any], weight: Any, offset: Any
) -> RowSource:
    count, scores = len(y), len(labels) if len(labels) > 2 else 1
    weight, offset = check_weight(weight, count), check_offset(offset, count, scores)
    check_targets(y, weight, loss, settings.fit_intercept)

    def rows(against: int | None) -> Rows:
        if against is None:
            return rows_of(X, y, weight, offset, thread_count(settings.n_jobs))
        shift = None if offset is None else offset[:, against]
        return rows_of(X, y == against, weight, shift, thread_count(settings.n_jobs))

    return rows


def tasks(rows: RowSource, loss: Loss, labels: Sequence[Any]) -> list[Callable[[], Rows]]:
    """The rows of each problem to be solved: one, or one for each class against the rest."""
    return [partial(rows, k) for k in (range(len(labels)) if len(labels) > 2 and loss.outputs == 1 else [None])]


def fit_rows(
    rows: RowSource,
    loss: Loss,
    settings: Settings,
    labels: Sequence[Any] = (),
    start: np.ndarray | None = None,
    observer: Observer | None = None,
) -> Solution:
    """Minimise F on checked rows, wherever they are."""
    if start is not None and not settings.fit_intercept:
        start = start * (np.arange(start.shape[1]) < start.shape[1] - 1)
    sources = tasks(rows, loss, labels)
    if settings.alpha == "auto":
        unit = partial(problem_of, loss=loss, settings=replace(settings, alpha=1.0))
        search, found = retry_on_worker_loss(partial(choose_alpha, sources, unit, bool(labels)))
        # A named method runs as published, and a corner may suit dual ascent, which has its own start.
        start = found if settings.optimizer == "auto" and loss.smooth else start
        solution = fit_rows(rows, loss, replace(settings, alpha=search.alpha), labels, start, observer)
        return solution._replace(result=replace(solution.result, search=search))
    if len(sources) == 1:
        W, result = _fit(sources[0], loss, settings, start, observer)
        return Solution(W[:, :-1].copy(), W[:, -1].copy(), result)
    fits = []
    for k, source in enumerate(sources):
        fits.append(_fit(source, loss, settings, None if start is None else start[k : k + 1], observer))
        if fits[-1][1].status == "interrupted":
            break
    W = np.pad(np.vstack([W for W, _ in fits]), ((0, len(labels) - len(fits)), (0, 0)))
    return Solution(W[:, :-1].copy(), W[:, -1].copy(), _summed([result for _, result in fits], labels))


def _fit(
    rows: Callable[[], Rows], loss: Loss, settings: Settings, start: np.ndarray | None, observer: Observer | None
) -> tuple[np.ndarray, Result]:
    """When rows are lost, all state and every bound is given up, and only the last coefficients are kept."""
    before: Monitor | None = None
    losses = 0
    while True:
        monitor = None
        try:
            with serial_blas(), np.errstate(all="ignore"):
                monitor = Monitor(problem_of(rows(), loss, settings), settings.tol, observer)
                if before:
                    monitor.began, monitor.epoch, monitor.trace = before.began, before.epoch, before.trace
                    monitor.problem.passes += before.problem.passes
                result = solve(monitor, settings, start)
        except RowsLost as error:
            if monitor and monitor.point:
                losses *= not before or monitor.epoch <= before.epoch
                before, start = monitor, monitor.point.W
            if (losses := losses + 1) >= MAX_RETRIES:
                raise
            logging.getLogger("talweg.notes").warning("%s; making them again, and going on from the last model", error)
        else:
            assert monitor.point is not None
            return monitor.point.W, result


def retry_on_worker_loss(work: Callable[[], T]) -> T:
    """Do some arithmetic on rows, which gets them for itself. If a cluster loses them, it begins again."""
    with serial_blas(), np.errstate(all="ignore"):
        for _ in range(MAX_RETRIES - 1):
            try:
                return work()
            except RowsLost as error:
                logging.getLogger("talweg.notes").warning("%s; making them again", error)
        return work()


def problem_of(rows: Rows, loss: Loss, settings: Settings) -> Problem:
    scale = np.ones(rows.columns)
    if settings.standardize:
        variance = survey(rows).variance
        scale = np.sqrt(np.where(variance > 0, variance, 1.0))
    penalty = Penalty.elastic_net(float(settings.alpha), settings.l1_ratio, scale)
    return Problem(rows, loss, penalty, settings.fit_intercept, settings.random_state)


def _summed(results: list[Result], labels: Sequence[Any]) -> Result:
    """One result for one-against-the-rest fits: F is their sum, and it has converged when each has."""
    objective, gap, work, seconds = (
        sum(getattr(each, name) for each in results) for name in ("objective", "gap", "passes", "seconds")
    )
    k, worst = min(enumerate(results), key=lambda pair: (pair[1].status != "interrupted", pair[1].converged))
    message = f"Class {labels[k]!r} against the rest: {worst.message}"
    if worst.converged:
        message = f"Converged: the objective {objective:.8g} is proved to be within {gap:.1e} of the optimum."
    if len(results) < len(labels):
        objective = gap = math.inf
    trace = tuple(entry for each in results for entry in each.trace)
    return replace(worst, objective=objective, gap=gap, message=message, passes=work, seconds=seconds, trace=trace)


@singledispatch
def linear_scores(X: Any, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """A row of scores per row of X, in float64."""
    X = as_matrix(X)
    is_tidy(X)  # order does not matter to a product, but an index out of range does
    z = passes.scores(X, np.arange(X.shape[0]), np.column_stack([coef, intercept]))
    if not np.isfinite(z).all():
        check_finite(X)
    return z


def class_probabilities(loss: Loss, scores: np.ndarray) -> np.ndarray:
    """A column per class."""
    return loss.mean(scores) if scores.shape[1] > 1 else loss.mean(np.hstack([-scores, scores]))


def class_weights(spec: Any, labels: Sequence[Any], codes: np.ndarray, weight: np.ndarray | None) -> np.ndarray | None:
    """Row weights times class weights: None, "balanced" for equal totals, or a mapping from labels."""
    if spec is None:
        return weight
    codes = codes.astype(np.intp)
    factors = class_factors(spec, labels, np.bincount(codes, weight, len(labels)))
    return factors[codes] if weight is None else factors[codes] * weight


def class_factors(spec: Any, labels: Sequence[Any], totals: np.ndarray) -> np.ndarray:
    """Each class's factor, given the total weight of its rows."""
    if isinstance(spec, Mapping):
        unknown = [label for label in spec if label not in list(labels)]
        # A fold may lack a rare class. If every class at hand is named, the extra label is no misspelling of one.
        if unknown and not all(label in spec for label in labels):
            raise InputError(f"class_weight names {unknown[0]!r}, which is not one of the classes {list(labels)}")
        factors = check_weight([spec.get(label, 1.0) for label in labels], len(labels), "class_weight")
    elif isinstance(spec, str) and spec == "balanced":
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, math.inf)
    else:
        raise InputError(f'class_weight must be "balanced" or a weight for each label, not {spec!r}')
    assert factors is not None
    return factors


def warn_unless_converged(result: Result, settings: Settings, stacklevel: int = 3) -> None:
    if not result.converged and settings.tol != 0:
        warnings.warn(result.message, ConvergenceWarning, stacklevel=stacklevel)
