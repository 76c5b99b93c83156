"""What a model records of each term as a whole: its size, its weight in the predictions, and the evidence for it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from talweg.glm.column_stats import ColumnStats
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.interactions import Interaction
from talweg.tabular.features.terms import Categories, Numbers
from talweg.wording import product_label

KINDS: Mapping[type, str] = {Numbers: "linear", Curve: "curve", Bins: "bins", Categories: "category", Dates: "dates"}
HASHED_KINDS = {"words": "text", "categories": "category", "namespaces": "pair"}
#: A term with this share of the strongest one's importance would be drawn as a level line.
NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class TermFit:
    """One term's statistics. `TableModel.terms` explains them."""

    kind: str
    edf: float
    importance: float | None
    penalty: float
    p_value: float | None
    #: For each score, the weighted mean of the term's part of it over the training rows.
    mean: tuple[float, ...]
    #: Whether it is a pair that was searched for.
    found: bool = False


@dataclass(frozen=True, eq=False)
class TermFits:
    """The statistics of all terms. A file from the first release has none."""

    additive: bool = False
    #: One for each of the encoding's terms.
    fits: tuple[TermFit, ...] = ()
    #: Each feature's weighted mean over the training rows: for a level, a knot or a cell, its share of the weight.
    shares: np.ndarray = field(default_factory=lambda: np.empty(0))
    #: The columns that were asked to be monotone.
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()


NO_TERM_FITS = TermFits()


def kind_of(term: object) -> str:
    """What `TableModel.terms` calls this sort of term."""
    if isinstance(term, Hashed):
        return HASHED_KINDS.get(term.unit, "features")
    return KINDS.get(type(term), "pair")


def term_names(encoding: Encoding) -> list[str]:
    """A distinct name for each term."""
    names: dict[str, None] = {}
    for term in encoding.terms:
        name = product_label(term.left, term.right) if isinstance(term, Interaction) else term.name
        while name in names:  # a column can be named like a pair
            name += "'"
        names[name] = None
    return list(names)


def notable_terms(fits: Mapping[str, TermFit]) -> list[tuple[str, float]]:
    """The name and importance of each term that has more than a negligible effect, the most important first."""
    sizes = [(name, fit.importance or 0.0) for name, fit in by_importance(fits)]
    return [(name, size) for name, size in sizes if size > NEGLIGIBLE * sizes[0][1]]


def by_importance(fits: Mapping[str, TermFit]) -> list[tuple[str, TermFit]]:
    """The terms' names and statistics, the most important first."""
    return sorted(fits.items(), key=lambda each: -(each[1].importance or 0.0))


def combined_p_value(p_values: Sequence[float | None]) -> float | None:
    """Bonferroni's bound for there being none of several effects, or None if any has no test."""
    known = [each for each in p_values if each is not None and not math.isnan(each)]
    return min(1.0, len(known) * min(known)) if known and None not in p_values else None


def linear_fits(encoding: Encoding, coef: np.ndarray, alpha: float, stats: ColumnStats | None) -> TermFits:
    """Measure the terms of a linear model.

    Parameters
    ----------
    encoding : Encoding
    coef : ndarray of shape (scores, features)
        In the target's own units.
    alpha : float
        The strength of the penalty.
    stats : ColumnStats or None
        Of the features, over the training rows. Without them no term has an importance, and none is centred.

    Returns
    -------
    TermFits
    """
    fits, means = [], np.zeros(encoding.width) if stats is None else stats.mean
    for term, span in zip(encoding.terms, encoding.spans, strict=True):
        kind, own, mean = kind_of(term), coef[:, span], means[span]
        importance, freedom = None, np.count_nonzero(own, axis=1)
        if stats is not None:
            # One-hot features exclude each other, and any others are taken to be uncorrelated.
            exclusive = kind in ("category", "bins")
            variance = own**2 @ mean - (own @ mean) ** 2 if exclusive else own**2 @ stats.variance[span]
            importance = math.sqrt(max(variance.mean(), 0.0))
        if _covers_every_row(term):  # so one coefficient only repeats the intercept
            freedom = np.minimum(freedom, term.width - 1)
        fits.append(TermFit(kind, float(freedom.sum()), importance, alpha, None, tuple((own @ mean).tolist())))
    return TermFits(fits=tuple(fits), shares=np.empty(0) if stats is None else means)


def _covers_every_row(term: object) -> bool:
    if isinstance(term, Categories):
        return term.reference is None
    return not term.against_first if isinstance(term, Bins) else kind_of(term) == "category"
