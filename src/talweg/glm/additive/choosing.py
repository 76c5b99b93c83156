"""Which terms an additive model has: every covariate that shows an effect, the named pairs, and pairs on evidence."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from talweg.glm.additive.design import Smooth
from talweg.glm.additive.evidence import Support
from talweg.glm.additive.pairs import PairSearch, PairTerm, feature_shares
from talweg.glm.additive.smoothing import Smoother
from talweg.glm.additive.widening import widen_curves
from talweg.wording import counted, progress

#: Updates of the variances: at most so many for the main effects, and so many after each change of the terms.
FIRST_ROUNDS, LATER_ROUNDS = 15, 4
#: Rounds without pairs cost little, so they go on to this share of the usual tolerance.
FIRST_TOLERANCE = 0.1
#: A curve drops the cosines of which the data would decide less than this share, but keeps its first features.
LEAST_COSINE_SIGNAL, MIN_FEATURES = 0.02, 12
#: The most pairs that each search adds. The strongest go in first, since others may only echo them.
SEARCHES = (4, 8, 12)
#: A covariate needs this share of all the evidence, but at least the second figure and at most the third. About one
#: useless covariate in ten has the second, and one in two hundred the third.
MAIN_SHARE, MIN_MAIN_EVIDENCE, MAX_MAIN_EVIDENCE = 0.02, 1.5, 4.0
#: With less evidence than the first a term has shrunk to nothing. Useless ones that have not average under the second.
NO_EVIDENCE, CHANCE_EVIDENCE = 0.01, 0.9
#: Pairs are sought among so many covariates, the strongest.
MAX_SEARCHED = 32
#: A pair needs this much evidence beyond the log of the number of pairs that were tried. Noise rarely has it.
PAIR_EVIDENCE = 3.0
#: A pair with less than this share of the evidence of all terms is real, but not worth its time or its reader's.
LEAST_SHARE = 0.001
#: A search looks closely at so many more pairs than it may add.
SPARE = 2
#: The features whose covariance is formed are this multiple of the cube root of the rows, within these limits.
BUDGET, MIN_BUDGET, MAX_BUDGET = 30, 900, 2400
#: A search that is not the last may take this share of the features that are left.
EARLY_SHARE = 0.7
#: However many the other terms have, named pairs get the first share of the features, and each search the second.
NAMED_SHARE, LEAST_ROOM = 1 / 2, 1 / 8


def choose_terms(
    smoother: Smoother,
    mains: list[Smooth],
    search: PairSearch,
    pairable: Sequence[int],
    named: Sequence[tuple[int, int]],
    most: int,
) -> list[Smooth]:
    """The main terms, which may yet prove useless, and the pairs: those named, and at most `most` others."""
    progress.info("choosing the penalties of %s", counted(len(mains), "term"))
    smoother.use(mains)
    smoother.settle(FIRST_ROUNDS, FIRST_TOLERANCE)
    narrow = _features(mains)
    if widen_curves(smoother, mains, search.marginals):
        smoother.use(mains)
        smoother.settle(FIRST_ROUNDS)
    # A factorisation, of which each score has its own, then takes time in proportion to the rows.
    budget = min(MAX_BUDGET, max(MIN_BUDGET, BUDGET * smoother.observations ** (1 / 3)))
    budget = budget / smoother.loss.outputs ** (1 / 3) + _features(mains) - narrow  # finer curves cost pairs nothing
    pairs: list[Smooth] = []
    if named:
        _trim(smoother, mains)
        room = max(budget - _features(mains), NAMED_SHARE * budget)
        pairs = _within(room, search.surfaces(smoother, named, room, found=False))
        _refit(smoother, mains + pairs)
    supports = smoother.supports()
    strength = {term.covariates[0]: supports[term].evidence for term in mains}
    searched = sorted(sorted((j for j in pairable if j in strength), key=lambda j: -strength[j])[:MAX_SEARCHED])
    untried = [pair for pair in combinations(searched, 2) if pair not in named and pair[::-1] not in named]
    needed = PAIR_EVIDENCE + math.log(len(untried) or 1)
    for done, count in enumerate((*SEARCHES[:-1], max(SEARCHES[-1], most - sum(SEARCHES[:-1])))):
        count = min(count, most - sum(term.found for term in pairs))
        if count <= 0 or not untried:
            break
        progress.info("searching %s, with %d in the model", counted(len(untried), "pair"), len(pairs))
        worthwhile = max(needed, LEAST_SHARE * sum(each.evidence for each in supports.values()))
        best = [each.pair for each in search.ranked(smoother, untried)[: count + SPARE] if each.evidence > worthwhile]
        room = max(budget - _features(mains + pairs), LEAST_ROOM * budget) * (
            1.0 if done == len(SEARCHES) - 1 else EARLY_SHARE
        )
        surfaces = sorted(search.surfaces(smoother, best, room, found=True), key=lambda each: -each.evidence)
        surfaces = [each for each in surfaces[:count] if each.evidence > worthwhile]
        if not surfaces:
            break
        _trim(smoother, mains)
        new = _within(room, surfaces)
        untried = [pair for pair in untried if pair not in [term.covariates for term in new]]
        _refit(smoother, mains + pairs + new)
        supports = smoother.supports()
        pairs += new
        failing = _jointly_weak(
            smoother, [term for term in pairs if term.found and supports[term].evidence <= needed], needed
        )
        pairs = [term for term in pairs if term not in failing]
    return mains + pairs


def drop_useless(smoother: Smoother, terms: list[Smooth]) -> dict[Smooth, Support]:
    """Settle on these terms, less the covariates that show no effect. Returns the support that each term had.

    Columns that stand in for each other all look useless one at a time, so they go only if all are not missed.
    """
    supports = smoother.supports()
    explained = sum(each.evidence for each in supports.values())
    enough = min(MAX_MAIN_EVIDENCE, max(MIN_MAIN_EVIDENCE, MAIN_SHARE * explained))
    needed = {j for term in terms if term.grid or supports[term].evidence > enough for j in term.covariates}
    weak = sorted(
        (term for term in terms if term.covariates[0] not in needed), key=lambda term: supports[term].evidence
    )
    if any(not term.axes and term not in weak for term in terms):  # all text is one sparse matrix
        weak = [term for term in weak if term.axes]
    doubtful = [term for term in weak if supports[term].evidence > NO_EVIDENCE and term.axes]
    kept, sizes = [term for term in terms if term not in weak or term in doubtful], {term: term.sizes for term in terms}
    if kept != smoother.design.terms:
        _refit(smoother, kept)
    noise = smoother.noise
    whole = smoother.log_evidence(noise) if doubtful else 0.0
    while doubtful:
        _refit(smoother, [term for term in kept if term not in doubtful])
        if whole - smoother.log_evidence(noise) < enough + CHANCE_EVIDENCE * (len(doubtful) - 1):
            break
        for term in kept:
            term.sizes = sizes[term]
        if not (doubtful := doubtful[: len(doubtful) // 2]):
            _refit(smoother, kept)
    return supports


def _jointly_weak(smoother: Smoother, weak: list[Smooth], needed: float) -> list[Smooth]:
    """Those of some weak pairs that can all go. Two that repeat each other are both weak, but one must stay."""
    going, lost = weak[-1:], smoother.joint_evidence(weak[-1:]) if len(weak) > 1 else 0.0
    for term in weak[-2::-1]:
        if (evidence := smoother.joint_evidence([term, *going])) - lost <= needed:
            going, lost = [term, *going], evidence
    return going


def _within(room: float, surfaces: list[PairTerm]) -> list[Smooth]:
    """Their terms, cut to about so many features in all. The stronger keep more."""
    shares = feature_shares([each.evidence for each in surfaces])
    wanted = np.array([len(each.term.active) for each in surfaces])
    for place in np.argsort(wanted / shares):
        term = surfaces[place].term
        if not term.basis.bounded.any():
            term.active = term.active[: max(MIN_FEATURES, int(room * shares[place] / shares.sum()))]
        room, shares[place] = room - len(term.active), 0.0
    return [each.term for each in surfaces]


def _features(terms: list[Smooth]) -> int:
    return sum(len(term.active) for term in terms if not term.wide)


def _refit(smoother: Smoother, terms: list[Smooth]) -> None:
    smoother.use(terms)
    smoother.settle(LATER_ROUNDS)


def _trim(smoother: Smoother, mains: list[Smooth]) -> None:
    """Keep the features of each curve that its variances give a part to play, for the next design."""
    for term in mains:
        if len(term.basis.table) and term.sizes is not None and term.axes[0].kind == "knots":
            signal = smoother.precision * (term.sizes @ term.basis.components)
            term.active = np.flatnonzero(
                (signal > LEAST_COSINE_SIGNAL) | (np.arange(len(signal)) < MIN_FEATURES) | term.basis.bounded
            )
