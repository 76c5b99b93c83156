"""Finer curves where the data ask for them, as a jump or an effect of single values does."""

from collections.abc import Sequence

import numpy as np

from talweg.blocks.rows import Block
from talweg.glm.additive import bases
from talweg.glm.additive.axes import Marginal
from talweg.glm.additive.design import Smooth
from talweg.glm.additive.mains import ALL_FEATURES
from talweg.glm.additive.pairs import best_sizes, slopes_and_curvatures
from talweg.glm.additive.smoothing import Smoother

#: A curve gets all of its cosines if they have this evidence, which noise seldom has, and this share of all terms'.
WIDENING_EVIDENCE, WIDENING_SHARE = 8.0, 0.005


def widen_curves(smoother: Smoother, mains: list[Smooth], marginals: Sequence[Marginal | None]) -> bool:
    """Give a cosine for each knot to the curves whose residuals show a need, the neediest first. True if any did."""
    widest = {}
    for term in mains:
        marginal = marginals[term.covariates[0]]
        if marginal and smoother.placed.covariates[term.covariates[0]].kind == "curve" and not term.basis.bounded.any():
            basis = bases.curve(marginal, 0, marginal.axis.size)
            if len(basis.bounded) > len(term.active):
                widest[term] = basis
    sizes = {term.covariates[0]: len(basis.table) for term, basis in widest.items()}
    sums = smoother.placed.rows.total(_sums_by_place, sizes, smoother.noise, smoother.total_count) if sizes else ()
    evidence = {}
    for (term, basis), (slopes, curvatures) in zip(widest.items(), sums, strict=True):
        extra = slice(len(term.active), None)  # the cosines come last
        table, components = basis.table[:, extra], basis.components[-len(bases.DECAYS) :, extra]
        evidence[term] = best_sizes(slopes @ table, curvatures @ table**2, components)[1]
    needed = max(WIDENING_EVIDENCE, WIDENING_SHARE * sum(each.evidence for each in smoother.supports().values()))
    chosen = sorted((term for term in evidence if evidence[term] > needed), key=lambda term: -evidence[term])
    room = ALL_FEATURES / smoother.loss.outputs
    for term in chosen:
        if room > 0:
            room -= len(widest[term].bounded) - len(term.active)
            term.basis, term.active = widest[term], np.arange(len(widest[term].bounded))
    return bool(chosen)


def _sums_by_place(block: Block, sizes: dict[int, int], noise: float, total_count: float | None) -> tuple:
    """For each covariate, the slopes and the curvatures at each of its places, by score."""
    columns, places = slopes_and_curvatures(block, noise, total_count), block.workspace.places
    sums = ([np.bincount(places[j], each, size) for each in columns] for j, size in sizes.items())
    return tuple(np.reshape(each, (2, len(columns) // 2, -1)) for each in sums)
