"""Which terms an additive model has: every predictor that shows an effect, the named pairs, and pairs on evidence."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from talweg.glm.additive.design import Smooth
from talweg.glm.additive.pairs import PairSearch
from talweg.glm.additive.smoothing import Smoother

#: Updates of the variances: at most so many for the main effects, and so many after each change of the terms.
FIRST_ROUNDS, LATER_ROUNDS = 15, 4
#: A curve drops the cosines of which the data would decide less than this share, but keeps its first features.
LEAST_SIGNAL, MIN_FEATURES = 0.02, 12
#: The most pairs that each search adds. The strongest go in first, since others may only echo them.
SEARCHES = (4, 8, 12)
#: Pairs are sought among so many predictors, the strongest.
MAX_SEARCHED = 32
#: A pair needs this much evidence beyond the log of the number of pairs that were tried. Noise rarely has it.
PAIR_EVIDENCE = 3.0
#: A pair with less than this share of the evidence of all terms is real, but not worth its time or its reader's.
LEAST_SHARE = 0.001
#: The most features in one surface, and in all the terms whose covariance is formed, for one score.
SURFACE_FEATURES, ALL_FEATURES = 600, 2400


def choose_terms(
    smoother: Smoother,
    mains: list[Smooth],
    search: PairSearch,
    pairable: Sequence[int],
    named: Sequence[tuple[int, int]],
    most: int,
    progress: Callable[[str], None],
) -> list[Smooth]:
    """The main terms, which may yet prove useless, and the pairs: those named, and at most `most` others."""
    progress(f"choosing the penalties of {len(mains)} terms")
    smoother.use(mains)
    smoother.settle(FIRST_ROUNDS)
    budget = int(ALL_FEATURES / smoother.loss.outputs ** (1 / 3))  # each score has a factorisation of its own
    pairs: list[Smooth] = []
    if named:
        each = min(SURFACE_FEATURES, budget // 2 // len(named) + 1)
        pairs = [search.surface(candidate, each, found=False) for candidate in search.refined(smoother, named)]
        _refit(smoother, mains, pairs)
    supports = smoother.supports()
    strength = {term.predictors[0]: supports[term].evidence for term in mains}
    searched = sorted(sorted((j for j in pairable if j in strength), key=lambda j: -strength[j])[:MAX_SEARCHED])
    untried = [pair for pair in combinations(searched, 2) if pair not in named and pair[::-1] not in named]
    needed = PAIR_EVIDENCE + math.log(len(untried) or 1)
    for count in SEARCHES:
        count = min(count, most - sum(term.found for term in pairs))
        if count <= 0 or _features(mains + pairs) > budget + SURFACE_FEATURES:
            break
        progress(f"searching {len(untried)} pairs")
        worthwhile = max(needed, LEAST_SHARE * sum(each.evidence for each in supports.values()))
        best = [each.pair for each in search.ranked(smoother, untried)[:count] if each.evidence > worthwhile]
        if not best:
            break
        _trim(smoother, mains)
        room, new = budget - _features(mains + pairs), []
        for candidate in search.refined(smoother, best):
            if room >= MIN_FEATURES or not new:
                new.append(search.surface(candidate, min(SURFACE_FEATURES, max(room // 2, MIN_FEATURES)), found=True))
                room -= len(new[-1].active)
        untried = [pair for pair in untried if pair not in best]
        _refit(smoother, mains, pairs + new)
        supports = smoother.supports()
        pairs = [term for term in pairs + new if not term.found or supports[term].evidence > needed]
    return mains + pairs


def _features(terms: list[Smooth]) -> int:
    return sum(len(term.active) for term in terms if not term.wide)


def _refit(smoother: Smoother, mains: list[Smooth], pairs: list[Smooth]) -> None:
    smoother.use(mains + pairs)
    smoother.settle(LATER_ROUNDS)


def _trim(smoother: Smoother, mains: list[Smooth]) -> None:
    """Keep the features of each curve that its variances give a part to play, for the next design."""
    assert smoother.curvature
    precision = smoother.curvature.diagonal[:, -1].mean() / smoother.noise  # features have about unit variance
    for term in mains:
        if len(term.basis.table) and term.sizes is not None and term.axes[0].kind == "knots":
            signal = precision * (term.sizes @ term.basis.components)
            term.active = np.flatnonzero(
                (signal > LEAST_SIGNAL) | (np.arange(len(signal)) < MIN_FEATURES) | term.basis.bounded
            )
