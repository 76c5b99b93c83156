"""Fits an additive model to rows anywhere. Knots, pairs and penalties are chosen, and the fit is then certified."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.rows import Block, Rows
from talweg.compiler.clock import working_time
from talweg.glm.additive.choosing import LATER_ROUNDS, SEARCHES, choose_terms, drop_useless
from talweg.glm.additive.covariates import Covariate
from talweg.glm.additive.describing import absent, described, described_text
from talweg.glm.additive.design import DesignRows, PlacedRows, Smooth
from talweg.glm.additive.evidence import Support
from talweg.glm.additive.mains import main_terms, placed_rows
from talweg.glm.additive.pairs import PairSearch
from talweg.glm.additive.posterior import free_share
from talweg.glm.additive.shapes import Shape
from talweg.glm.additive.smoothing import Smoother
from talweg.glm.certificate import dual_candidates
from talweg.glm.certificate.monitor import BALANCING_SHARE, Monitor
from talweg.glm.fit import Refit, RowSource, fit_rows, retry_on_worker_loss
from talweg.glm.result import Observer, Result
from talweg.glm.settings import Settings
from talweg.glm.solvers.choice import PROX_NEWTON
from talweg.maths.losses.base import Loss
from talweg.maths.losses.logistic import Logistic
from talweg.wording import progress

#: Terms are chosen on at most so many rows, and with many covariates on so many values, but on no fewer rows than this.
CHOOSING_ROWS, CHOOSING_VALUES, MIN_CHOOSING_ROWS = 600_000, 8_000_000, 50_000
#: The last steps go this far below the gap that is to be proved, so that the gradient alone can prove it.
POLISH, POLISH_STEPS = 1e-6, 40
INTERRUPTED = "Interrupted while the terms were chosen, so the model has those found so far, and nothing is proved."


class AdditiveFit(NamedTuple):
    #: These two have one entry for each score.
    intercept: np.ndarray
    intercept_errors: np.ndarray
    #: One for each covariate, in their order, and then the pairs.
    shapes: list[Shape]
    #: Its certificate is for the coefficients, given the knots, pairs and penalties.
    result: Result
    refit: Refit


@dataclass
class Chosen:
    smoother: Smoother
    #: Every covariate's term, and the support of every term that was fitted.
    mains: list[Smooth]
    supports: dict[Smooth, Support]
    #: The share of the weight at each place of each term.
    masses: dict[Smooth, np.ndarray]
    #: If the smoother's own point is the answer.
    result: Result | None


def fit_additive(
    rows: RowSource,
    covariates: Sequence[Covariate],
    loss: Loss,
    settings: Settings,
    labels: Sequence[Any] = (),
    *,
    pairs: int | None = None,
    named: Sequence[tuple[int, int]] = (),
    observer: Observer | None = None,
) -> AdditiveFit:
    """Fit a term for each covariate and for some pairs, each under a penalty that is chosen from the data.

    Parameters
    ----------
    rows : callable
        Checked rows, as for `fit_rows`. Their blocks are coded matrices, such as `raw_matrix` makes.
    covariates : sequence of Covariate
        What their columns are.
    loss : Loss
        For classes, the loss for that many.
    settings : Settings
        Their penalty and their method are not used.
    labels : sequence
        The classes, whose codes are the targets.
    pairs : int, optional
        The most pairs to find. By default the evidence decides.
    named : sequence of (int, int)
        Distinct pairs of covariates that are always in. Neither may be text.
    observer : callable, optional
        Sees each epoch of the last fit.

    Returns
    -------
    AdditiveFit
    """
    began = working_time()
    # A margin says nothing of how sure a row is, so classes without a likelihood borrow the logistic one's choices.
    borrows = bool(len(labels)) and (not loss.likelihood_family or (len(labels) > 2 and loss.outputs == 1))
    guide = Logistic().for_classes(len(labels)) if borrows else loss
    most = sum(SEARCHES) if pairs is None else pairs
    chosen = retry_on_worker_loss(partial(_choose, rows, covariates, guide, settings, list(named), most))
    smoother, result = chosen.smoother, chosen.result
    design, penalty = smoother.design, smoother.oracle.problem.penalty

    def features(against: int | None) -> Rows:
        return DesignRows(PlacedRows(rows(against), covariates, smoother.placed.axes), design)

    bounds = (penalty.low[:-1], penalty.high[:-1]) if penalty.bounds else None
    last = replace(settings, alpha=1.0, l1_ratio=0.0, penalty_factor=penalty.l2[:-1], bounds=bounds)
    refit = Refit(features, last, smoother.point.W)
    if result is None or (borrows and result.converged):
        coef, intercept, result = fit_rows(features, loss, last, labels, refit.W, observer)
        refit = refit._replace(W=np.column_stack([coef, intercept]))
        result = replace(result, passes=result.passes + smoother.oracle.passes)
    shapes, intercept = _shapes(chosen, covariates, refit)
    posterior = smoother.posterior
    errors = np.sqrt(posterior.noise / posterior.total[:, -1] * free_share(len(posterior.total)))
    if borrows:
        shapes, errors = [replace(shape, errors=None) for shape in shapes], np.full(len(intercept), math.nan)
    return AdditiveFit(intercept, errors, shapes, replace(result, seconds=working_time() - began), refit)


def _choose(
    source: RowSource,
    covariates: Sequence[Covariate],
    loss: Loss,
    settings: Settings,
    named: list[tuple[int, int]],
    most: int,
) -> Chosen:
    whole, marginals = placed_rows(source(None), covariates, settings.random_state, bool(settings.total_count))
    count = min(CHOOSING_ROWS, max(MIN_CHOOSING_ROWS, CHOOSING_VALUES // len(covariates)))
    sample = whole if whole.rows.count <= count else whole.sample(count, settings.random_state)
    total_count = settings.total_count and settings.total_count * sample.rows.count / whole.rows.count
    smoother = Smoother(sample, loss, total_count)
    mains = main_terms(covariates, marginals, smoother.observations)
    varying = [term for term in mains if len(term.active)]
    named = [pair for pair in named if set(pair) <= {term.covariates[0] for term in varying}]
    # A straight line stays straight for all values of the others, unless a pair is named.
    pairable = [j for j, each in enumerate(covariates) if each.kind not in ("text", "linear")]
    search = PairSearch(marginals, [each.direction for each in covariates])
    try:
        terms = choose_terms(smoother, varying, search, pairable, named, most)
        if sample is not whole:
            progress.info("fitting all the rows")
            smoother.use(terms, whole)
            smoother.settle(LATER_ROUNDS)
        supports = drop_useless(smoother, terms)
        progress.info("proving the fit")
        result = _proved(smoother, settings) if loss.smooth and not loss.has_linear_tails else None
    except KeyboardInterrupt:
        if not smoother.settled:
            raise
        smoother = _rewound(smoother, sample, total_count)
        supports, result = smoother.supports(), _interrupted(smoother)
    masses = {term: marginal.mass if (marginal := marginals[term.covariates[0]]) else np.empty(0) for term in mains}
    surfaces = [term for term in smoother.design.terms if term.grid]
    sizes = [len(term.basis.table) for term in surfaces]
    masses.update(zip(surfaces, smoother.placed.rows.total(_cell_masses, sizes), strict=True))
    return Chosen(smoother, mains, supports, masses, result)


def _proved(smoother: Smoother, settings: Settings) -> Result | None:
    """The smoother has a better Hessian than the solver could afford, so it takes the last steps if it can."""
    monitor = Monitor(smoother.oracle, settings.tol)
    smoother.descend(POLISH * monitor.goal(smoother.point), min(POLISH_STEPS, settings.max_epochs or POLISH_STEPS))
    monitor.oracle, point = smoother.oracle, smoother.oracle.restore(smoother.point)
    if not monitor.update_bound(point, dual_candidates.slopes(BALANCING_SHARE)):
        return None
    monitor.record(point)
    return monitor.result("converged", *PROX_NEWTON)


def _rewound(interrupted: Smoother, rows: PlacedRows, total_count: float | None) -> Smoother:
    """A new smoother with the terms and penalties that last settled, since an interrupt may leave any state."""
    progress.info("keeping the terms found so far")
    for term, active, sizes in interrupted.settled:
        term.active, term.sizes = active, sizes
    smoother = Smoother(rows, interrupted.loss, total_count)
    smoother.use([term for term, *_ in interrupted.settled])
    for _ in range(2):  # the first measures the curvature at the null model
        smoother.settle(0)
    return smoother


def _interrupted(smoother: Smoother) -> Result:
    monitor = Monitor(smoother.oracle, None)
    monitor.record(smoother.point)
    return replace(monitor.result("interrupted", *PROX_NEWTON), gap=math.inf, message=INTERRUPTED)


def _shapes(chosen: Chosen, covariates: Sequence[Covariate], refit: Refit) -> tuple[list[Shape], np.ndarray]:
    """The centred shape of every covariate and then of every pair, and the intercept that goes with them."""
    design, posterior, W = chosen.smoother.design, chosen.smoother.posterior, refit.W
    spans = dict(zip(design.terms, design.spans, strict=True))
    mains = sorted(chosen.mains, key=lambda term: term.covariates)
    shapes, intercept = [], W[:, -1]
    # A monotone surface cannot be centred along its monotone side, so it holds a part of that covariate's own effect.
    shared = {(j,) for term in design.terms if term.grid for j in term.covariates if covariates[j].direction}
    for term in mains + [each for each in design.terms if each.grid]:
        kind, mass = "pair" if term.grid else covariates[term.covariates[0]].kind, chosen.masses[term]
        if term not in spans:
            shape, means = absent(term, kind, mass, len(W)), np.zeros(len(W))
        elif term.axes:
            directions = [covariates[j].direction for j in term.covariates]
            shape, means = described(term, kind, directions, mass, W, posterior, spans[term])
        else:
            shape, means = retry_on_worker_loss(partial(described_text, term, refit.rows, W, posterior, spans[term]))
        p_value = chosen.supports[term].p_value if term in chosen.supports else 1.0
        shape = replace(shape, p_value=None if term.found else p_value)
        shapes.append(replace(shape, errors=None, p_value=None) if term.covariates in shared else shape)
        intercept = intercept + means
    return shapes, intercept


def _cell_masses(block: Block, sizes: list[int]) -> tuple[np.ndarray, ...]:
    return tuple(np.bincount(each, block.weight, size) for each, size in zip(block.workspace.cells, sizes, strict=True))
