"""Fits an additive model to rows anywhere. Knots, pairs and penalties are chosen first, and the fit is then certified."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.rows import Block
from talweg.errors import InputError, Option
from talweg.glm.additive.choosing import LATER_ROUNDS, SEARCHES, choose_terms
from talweg.glm.additive.describing import absent, described, described_text
from talweg.glm.additive.design import DesignRows, PlacedRows, Smooth
from talweg.glm.additive.evidence import Support
from talweg.glm.additive.mains import main_terms, placed_rows
from talweg.glm.additive.pairs import PairSearch
from talweg.glm.additive.predictors import Predictor
from talweg.glm.additive.shapes import Shape
from talweg.glm.additive.smoothing import Smoother
from talweg.glm.certificate import dual_candidates
from talweg.glm.certificate.monitor import BALANCING_SHARE, Monitor
from talweg.glm.fit import RowSource, fit_rows, retry_on_worker_loss
from talweg.glm.result import Observer, Result
from talweg.glm.settings import Settings
from talweg.glm.solvers.choice import PROX_NEWTON
from talweg.maths.losses.base import Loss
from talweg.maths.losses.logistic import Logistic

#: A Hessian takes time in proportion to the square of the number of terms, and its factorisation to the cube.
MAX_PREDICTORS, MAX_NAMED_PAIRS, MAX_CLASSES = 300, 50, 30
#: Terms are chosen on at most so many rows, and with many predictors on so many values, but on no fewer rows than this.
CHOOSING_ROWS, CHOOSING_VALUES, MIN_CHOOSING_ROWS = 600_000, 8_000_000, 50_000
#: A predictor with less evidence than this is left out. About one useless predictor in ten has more.
MAIN_EVIDENCE = 1.5
#: The last steps go this far below the gap that is to be proved, so that the gradient alone can prove it.
POLISH, POLISH_STEPS = 1e-6, 40


class AdditiveFit(NamedTuple):
    #: One for each score.
    intercept: np.ndarray
    #: One for each predictor, in their order, and then the pairs.
    shapes: list[Shape]
    #: Its certificate is for the coefficients, given the knots, pairs and penalties.
    result: Result

    def scores(self, columns: Sequence[Any]) -> np.ndarray:
        """A row of scores for each row, without offsets, given each predictor's numbers, codes or sparse matrix."""
        return self.intercept + sum(shape.scores([columns[j] for j in shape.predictors]) for shape in self.shapes)


class Chosen(NamedTuple):
    smoother: Smoother
    #: Every predictor's term, and the support of every term that was fitted.
    mains: list[Smooth]
    supports: dict[Smooth, Support]
    #: The share of the weight at each place of each term.
    masses: dict[Smooth, np.ndarray]
    #: If the smoother's own point is already proved to be close enough.
    result: Result | None


def fit_additive(
    rows: RowSource,
    predictors: Sequence[Predictor],
    loss: Loss,
    settings: Settings,
    labels: Sequence[Any] = (),
    *,
    pairs: int | None = None,
    interact: Sequence[tuple[int, int]] = (),
    observer: Observer | None = None,
    progress: Callable[[str], None] = lambda stage: None,
) -> AdditiveFit:
    """Fit a term for each predictor and for some pairs, each under a penalty that is chosen from the data.

    Parameters
    ----------
    rows : callable
        Checked rows, as for `fit_rows`. Their blocks are coded matrices, such as `raw_matrix` makes.
    predictors : sequence of Predictor
        What their columns are.
    loss : Loss
        For classes, the loss for that many.
    settings : Settings
        Only `tol`, `max_epochs`, `random_state` and `total_count` are used.
    labels : sequence
        The classes, whose codes are the targets.
    pairs : int, optional
        The most pairs to find. By default the evidence decides.
    interact : sequence of (int, int)
        Pairs of predictors that are always in.
    observer : callable, optional
        Sees each epoch of the last fit.
    progress : callable
        Is told in a few words of each stage before it.
    """
    _check(predictors, labels, interact)
    # A margin says nothing of how sure a row is, so classes without a likelihood borrow the logistic one's choices.
    borrows = bool(len(labels)) and (not loss.likelihood_family or (len(labels) > 2 and loss.outputs == 1))
    guide = Logistic().for_classes(len(labels)) if borrows else loss
    most = sum(SEARCHES) if pairs is None else pairs
    named = list({frozenset(pair): (pair[0], pair[1]) for pair in interact}.values())
    chosen = retry_on_worker_loss(lambda: _choose(rows, predictors, guide, settings, named, most, progress))
    smoother = chosen.smoother
    design, penalty, ready = smoother.design, smoother.oracle.problem.penalty, [smoother.rows]

    def features(against: int | None) -> DesignRows:
        if against is None and ready:
            return ready.pop()
        return DesignRows(PlacedRows(rows(against), predictors, smoother.placed.axes), design)

    progress("proving the fit")
    bounds = (penalty.low[:-1], penalty.high[:-1]) if penalty.bounds else None
    given = {name: getattr(settings, name) for name in ("tol", "max_epochs", "random_state", "n_jobs")}
    last = Settings(alpha=1.0, l1_ratio=0.0, penalty_factor=penalty.l2[:-1], bounds=bounds, **given)
    W, result = smoother.point.W, chosen.result
    if result is None or borrows:
        coef, intercept, result = fit_rows(features, loss, last, labels, W, observer)
        W = np.column_stack([coef, intercept])
    elif observer:
        observer(result.trace[-1])
    shapes, intercept = {}, W[:, -1]
    for term, span in zip(design.terms, design.spans, strict=True):
        kind, directions = _kind(term, predictors), [predictors[j].direction for j in term.predictors]
        if term.axes:
            shape, means = described(term, kind, directions, chosen.masses[term], W, smoother.posterior, span)
        else:
            text = lambda: described_text(term, features(None), W, smoother.posterior, span)  # noqa: E731, B023
            shape, means = retry_on_worker_loss(text)
        shapes[term], intercept = replace(shape, errors=None) if borrows else shape, intercept + means
    found = []
    for term in sorted(chosen.mains, key=lambda term: term.predictors) + [each for each in design.terms if each.grid]:
        shape = shapes.get(term) or absent(term, _kind(term, predictors), chosen.masses[term], len(W))
        p_value = chosen.supports[term].p_value if term in chosen.supports else 1.0
        found.append(replace(shape, p_value=None if term.found else p_value))
    return AdditiveFit(intercept, found, result)


def _kind(term: Smooth, predictors: Sequence[Predictor]) -> str:
    return "pair" if term.grid else predictors[term.predictors[0]].kind


def _check(predictors: Sequence[Predictor], labels: Sequence[Any], interact: Sequence[tuple[int, int]]) -> None:
    sizes = (
        ("columns", predictors, MAX_PREDICTORS),
        ("classes", labels, MAX_CLASSES),
        ("named pairs", interact, MAX_NAMED_PAIRS),
    )
    for what, items, limit in sizes:
        if len(items) > limit:
            message = f"the additive model takes at most {limit} {what}, and there are {len(items)}: use fewer, or "
            raise InputError(message, Option("model", "linear"))
    if not predictors or sum(each.kind == "text" for each in predictors) > 1:
        raise ValueError("there must be a predictor, and all text must be one")
    if any(each.direction and not each.ordered for each in predictors):
        raise ValueError("only a number can be monotone")
    if any(a == b or "text" in (predictors[a].kind, predictors[b].kind) for a, b in interact):
        raise ValueError("a pair needs two different predictors, neither of them text")


def _choose(
    source: RowSource,
    predictors: Sequence[Predictor],
    loss: Loss,
    settings: Settings,
    named: list[tuple[int, int]],
    most: int,
    progress: Callable[[str], None],
) -> Chosen:
    whole, marginals = placed_rows(source(None), predictors, settings.random_state)
    count = min(CHOOSING_ROWS, max(MIN_CHOOSING_ROWS, CHOOSING_VALUES // len(predictors)))
    sample = whole if whole.rows.count <= count else whole.sample(count, settings.random_state)
    total_count = settings.total_count and settings.total_count * sample.rows.count / whole.rows.count
    smoother = Smoother(sample, loss, total_count)
    mains = main_terms(predictors, marginals, sample.rows.count)
    varying = [term for term in mains if len(term.active)]
    named = [pair for pair in named if set(pair) <= {term.predictors[0] for term in varying}]
    # A straight line stays straight for all values of the others, unless a pair is named.
    pairable = [j for j, each in enumerate(predictors) if each.kind not in ("text", "linear") and each.features is None]
    search = PairSearch(marginals, [each.direction for each in predictors])
    terms = choose_terms(smoother, varying, search, pairable, named, most, progress)
    if sample is not whole:
        progress("fitting all the rows")
        smoother.use(terms, whole)
        smoother.settle(LATER_ROUNDS)
    supports = smoother.supports()
    paired = {j for term in terms if term.grid for j in term.predictors}
    kept = [term for term in terms if set(term.predictors) <= paired or supports[term].evidence > MAIN_EVIDENCE]
    if kept != smoother.design.terms:
        smoother.use(kept)
        smoother.settle(LATER_ROUNDS)
    result = _proved(smoother, settings.tol) if loss.smooth else None
    masses = {term: marginal.mass if (marginal := marginals[term.predictors[0]]) else np.empty(0) for term in mains}
    surfaces = [term for term in kept if term.grid]
    sizes = [len(term.basis.table) for term in surfaces]
    masses.update(zip(surfaces, whole.rows.total(_cell_masses, sizes), strict=True))
    return Chosen(smoother, mains, supports, masses, result)


def _proved(smoother: Smoother, tol: float | None) -> Result | None:
    """The smoother has a better Hessian than the solver could afford, so it takes the last steps if it can."""
    monitor = Monitor(smoother.oracle, tol)
    smoother.descend(POLISH * monitor.goal(smoother.point), POLISH_STEPS)
    monitor.oracle, point = smoother.oracle, smoother.oracle.restore(smoother.point)
    if not monitor.update_bound(point, dual_candidates.slopes(BALANCING_SHARE)):
        return None
    monitor.record(point)
    return monitor.result("converged", *PROX_NEWTON)


def _cell_masses(block: Block, sizes: list[int]) -> tuple[np.ndarray, ...]:
    return tuple(np.bincount(each, block.weight, size) for each, size in zip(block.workspace.cells, sizes, strict=True))
