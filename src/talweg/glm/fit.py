"""Fits a linear model to arrays, or to row blocks anywhere. Every front end comes through here."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from talweg.blocks.memory import rows_of
from talweg.blocks.rows import Rows, RowsLost
from talweg.blocks.threads import serial_blas, thread_count
from talweg.errors import ConvergenceWarning
from talweg.glm.certificate.monitor import Monitor, proof_in_words
from talweg.glm.checks import check_offset, check_targets, check_weight
from talweg.glm.oracle import Oracle
from talweg.glm.problem import problem_of
from talweg.glm.result import Observer, Result
from talweg.glm.selection.alpha import choose_alpha
from talweg.glm.settings import Settings
from talweg.glm.solvers.choice import solve
from talweg.kernels.packing import packed
from talweg.maths.losses.base import Loss
from talweg.wording import notes

#: A fit gives up once rows are lost this often with no epoch gained between.
MAX_RETRIES = 3

T = TypeVar("T")
#: Given None, it gives rows with empty workspaces. Given k, their targets say whether a row is in class k.
RowSource = Callable[[int | None], Rows]


class Solution(NamedTuple):
    #: A row per score.
    coef: np.ndarray
    intercept: np.ndarray
    result: Result


class Refit(NamedTuple):
    """The problem that a certificate is for, and its solution, for later work such as cross-validation."""

    rows: RowSource
    settings: Settings
    #: With the intercepts as a last column.
    W: np.ndarray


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
    if isinstance(X, np.ndarray) and settings.optimizer == "auto":  # a named method steps differently on sparse rows
        X = packed(X)
    rows = checked_rows(X, y, loss, settings, labels, weight, offset)
    return fit_rows(rows, loss, settings, labels, start, observer)


def checked_rows(
    X: Any, y: np.ndarray, loss: Loss, settings: Settings, labels: Sequence[Any], weight: Any, offset: Any
) -> RowSource:
    count, scores = len(y), len(labels) if len(labels) > 2 else 1
    weight, offset = check_weight(weight, count), check_offset(offset, count, scores)
    y = check_targets(y, weight, loss, settings.fit_intercept)

    def rows(against: int | None) -> Rows:
        if against is None:
            return rows_of(X, y, weight, offset, thread_count(settings.n_jobs))
        shift = None if offset is None else offset[:, against]
        return rows_of(X, y == against, weight, shift, thread_count(settings.n_jobs))

    return rows


def tasks(rows: RowSource, loss: Loss, labels: Sequence[Any]) -> list[Callable[[], Rows]]:
    """The rows of each problem to be solved: one, or one for each class against the rest."""
    if len(labels) > 2 and loss.outputs == 1:
        return [partial(rows, k) for k in range(len(labels))]
    return [partial(rows, None)]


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
        start = np.column_stack([start[:, :-1], np.zeros(len(start))])
    sources = tasks(rows, loss, labels)
    if settings.chooses_alpha:
        search, found = retry_on_worker_loss(partial(choose_alpha, sources, loss, settings, bool(labels)))
        # A named method runs as published, and a kink may suit dual ascent, which has its own start.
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
    return Solution(W[:, :-1].copy(), W[:, -1].copy(), _one_against_the_rest([result for _, result in fits], labels))


def _fit(
    rows: Callable[[], Rows], loss: Loss, settings: Settings, start: np.ndarray | None, observer: Observer | None
) -> tuple[np.ndarray, Result]:
    """When a worker is lost, the workspaces and every bound are given up, and only the last coefficients are kept."""
    earlier: Monitor | None = None
    failures = 0
    while True:
        monitor = None
        try:
            with serial_blas(), np.errstate(all="ignore"):
                monitor = Monitor(Oracle(problem_of(rows(), loss, settings)), settings.tol, observer)
                if earlier:
                    monitor.continue_from(earlier)
                result = solve(monitor, settings, start)
        except RowsLost as error:
            if monitor and monitor.point:
                if earlier and monitor.epoch > earlier.epoch:
                    failures = 0
                earlier, start = monitor, monitor.point.W
            failures += 1
            if failures >= MAX_RETRIES:
                raise
            notes.warning("%s; making them again, and going on from the last model", error)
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
                notes.warning("%s; making them again", error)
        return work()


def _one_against_the_rest(results: list[Result], labels: Sequence[Any]) -> Result:
    """One result for the fits of all the classes: F is their sum, and it has converged when each has."""
    objective, gap = sum(each.objective for each in results), sum(each.gap for each in results)
    passes, seconds = sum(each.passes for each in results), sum(each.seconds for each in results)
    k, worst = min(enumerate(results), key=lambda pair: (pair[1].status != "interrupted", pair[1].converged))
    message = f"Class {labels[k]!r} against the rest: {worst.message}"
    if worst.converged:
        message = f"Converged: {proof_in_words(objective, gap)}."
    if len(results) < len(labels):
        objective = gap = math.inf
    trace = tuple(entry for each in results for entry in each.trace)
    return replace(worst, objective=objective, gap=gap, message=message, passes=passes, seconds=seconds, trace=trace)


def warn_unless_converged(result: Result, settings: Settings, stacklevel: int = 3) -> None:
    if not result.converged and settings.tol != 0:
        warnings.warn(result.message, ConvergenceWarning, stacklevel=stacklevel)
