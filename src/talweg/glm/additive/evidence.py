"""Whether a term is needed, with all the others integrated out."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from talweg.glm.additive.design import Smooth
from talweg.glm.additive.posterior import Posterior, free_share


class Support(NamedTuple):
    #: The log of the ratio of marginal likelihoods, with the term and without it.
    evidence: float
    p_value: float


class ScoreStatistics(NamedTuple):
    """What the data say of some coefficients, in units of their prior's deviations, by score."""

    evidence: float
    scores: np.ndarray
    #: Matrices, or for a wide term their diagonals.
    precisions: np.ndarray


def savage_dickey(posterior: Posterior, columns: np.ndarray, W: np.ndarray, wide: bool = False) -> ScoreStatistics:
    """The evidence for these columns is the ratio of the prior's density at zero to the posterior's."""
    share = free_share(len(W))
    standard = W[:, columns] / np.sqrt(posterior.noise / posterior.l2[columns] * share)
    if wide:
        kept = posterior.kept[:, columns]
        scores, volume, precisions = standard / kept, np.log(kept).sum(), 1 / kept - 1
    else:
        covariances = posterior.relative_covariances(columns)
        inverses = np.linalg.inv(covariances)
        scores, volume = np.einsum("kij,kj->ki", inverses, standard), np.linalg.slogdet(covariances)[1].sum()
        precisions = inverses - np.eye(len(columns))
    return ScoreStatistics(share * float(np.vdot(standard, scores) + volume) / 2, scores, precisions)


def support(posterior: Posterior, term: Smooth, span: slice, W: np.ndarray) -> Support:
    """The p-value is that of the best of a score test for each component.

    Such a test does not depend on the size that was chosen for the component (Lin, 1997, Variance component testing in
    generalised linear models with random effects), and Bonferroni's bound allows for taking the best.
    """
    columns, share = np.r_[span], free_share(len(W))
    weights = term.components * posterior.l2[span] / posterior.noise
    evidence, scores, precisions = savage_dickey(posterior, columns, W, term.wide)
    if term.found:
        return Support(evidence, math.nan)
    if term.wide:
        moments = [((weights[:, None] * precisions) ** power).sum(axis=(1, 2)) for power in (1, 2, 3)]
    else:
        moments = list(np.array([_traces(precisions * each) for each in weights]).T)
    statistics = weights @ (scores**2).sum(axis=0)
    tails = [_tail(*(share * each for each in row)) for row in zip(statistics, *moments, strict=True)]
    return Support(evidence, min(1.0, len(tails) * min(tails)))


def _traces(matrices: np.ndarray) -> tuple[float, float, float]:
    """Of the first three powers, summed over the scores."""
    squares = matrices @ matrices
    return np.einsum("kii->", matrices), np.einsum("kii->", squares), np.einsum("kij,kji->", squares, matrices)


def _tail(statistic: float, first: float, second: float, third: float) -> float:
    """Of a weighted sum of χ² variables, from the sums of its weights' powers, by Pearson's three moments."""
    if not (second > 0 and third > 0):
        return 1.0
    scale = third / second
    freedom = second / scale**2
    return float(chdtrc(freedom, max(freedom + (statistic - first) / scale, 0.0)))
