"""A chart of each kind of term: a curve for a number, a row for each category, and a heat map for a pair."""

import math
from typing import Any

import numpy as np

from talweg.reports.charts import (
    GUIDE,
    STYLES,
    TITLE_LETTERS,
    AnyChart,
    Axis,
    Chart,
    HeatMap,
    LevelChart,
    Series,
    fitted_to,
)
from talweg.reports.columns import GAP, short_label
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.description import untransformed
from talweg.tabular.features.interactions import Interaction
from talweg.tabular.features.surfaces import Groups, PairTable, Ranges
from talweg.tabular.features.terms import Categories, Numbers
from talweg.tabular.model.fitted import FittedTable
from talweg.tabular.model.layout import figure, figures
from talweg.tabular.model.term_effects import LINE_POINTS, term_effects
from talweg.wording import quoted

#: A column's numbers in some rows, and those rows' weights.
Sample = tuple[np.ndarray, np.ndarray]
#: So many categories are drawn, and so many levels of a term whose levels have an order. A date has up to 45.
MAX_LEVELS, MAX_ORDERED_LEVELS = 25, 45
#: So many bars make a histogram, and so many points a straight line, whose band and axis may be curved.
HISTOGRAM_BARS, POINTS_ON_LINE = 50, 41
#: The share of the data at each end that a straight line is not drawn over, since one wild value would take the axis.
OUTER_SHARE = 0.001
#: A curve gets a log scale if its highest number is this many times the median, and a logarithm if times the lowest.
SKEW_FOR_LOG = 30
#: A heat map has its full colour from this quantile of the rows' effects on, so that a few do not pale the rest.
FULL_COLOUR = 0.995
#: The standard deviations from its mean at which a number is shown in a product.
PRODUCT_POINTS = np.linspace(-2, 2, 9)


def term_chart(model: FittedTable, name: str, sample: Sample | None = None, level: float = 0.95) -> AnyChart:
    """Draw one term.

    Parameters
    ----------
    model : FittedTable
    name : str
        A key of the model's `terms`.
    sample : pair of ndarray, optional
        For a number, its values and their weights, for the histogram. A curve has its own without them.
    level : float
        Of the confidence bands.

    Returns
    -------
    Chart, LevelChart or HeatMap
    """
    drawer = TermDrawer(model, name, level)
    term = drawer.term
    if isinstance(term, Numbers | Curve):
        return drawer.curve(term, sample)
    if isinstance(term, PairTable):
        return drawer.grid(term)
    if (
        isinstance(term, Interaction)
        and term.width
        and all(_can_be_side(model, each) for each in (term.left, term.right))
    ):
        return drawer.product(term)
    return drawer.levels()


class TermDrawer:
    """One term's effects, each with a column for each score, and the words that all its charts use."""

    def __init__(self, model: FittedTable, name: str, level: float) -> None:
        self.model, self.effects = model, term_effects(model, name, level)
        place = list(model.fits).index(name)
        self.term, self.span, self.fit = model.encoding.terms[place], model.encoding.spans[place], model.fits[name]
        self.title, self.labels, self.shares = (
            fitted_to(name, TITLE_LETTERS),
            self.effects["label"],
            self.effects["share"],
        )
        #: Of shape (3, entries, scores): the effect, and the two ends of its band.
        self.values = np.array([self.effects[key].reshape(-1, len(model.coef)) for key in ("effect", "low", "high")])
        self.classes = [str(each) for each in model.classes[: len(STYLES) - 1]] if len(model.coef) > 1 else [""]
        self.notes = [f"It shows the first {len(self.classes)} classes."] * (len(self.classes) < len(model.coef))

    @property
    def measure(self) -> str:
        model = self.model
        if model.link == "log":
            return "multiplier"
        if len(model.classes) == 2:
            return f"{'log odds' if model.link == 'logit' else 'score'} of {model.classes[1]}"
        return "log odds" if model.target.is_proportion else "effect on the score" if model.classes else "effect"

    def shown(self, effects: Any) -> Any:
        """Under a log link an effect is read as a multiplier."""
        with np.errstate(over="ignore"):
            return np.exp(effects) if self.model.link == "log" else effects

    def curve(self, term: Numbers | Curve, sample: Sample | None) -> Chart:
        present = np.isfinite(self.effects["at"])
        x, values, shares = self.effects["at"][present], self.values[:, present], self.shares[present]
        if sample:
            known = ~np.isnan(sample[0])
            sample = (sample[0][known], sample[1][known]) if known.any() else None
        if isinstance(term, Numbers) and sample:
            x, values = _line_over(term, values, sample[0])
        middle = np.median(sample[0]) if sample else x[np.searchsorted(np.nan_to_num(shares).cumsum(), 0.5) % len(x)]
        middle = x[0] if term.transform != "none" else middle if isinstance(term, Curve) else math.inf
        log = bool(x[0] > 0 and x[-1] > SKEW_FOR_LOG * middle)
        if not present.all() and len(self.classes) == 1:
            self.notes.append(f"A missing cell gets {figure(self.shown(self.values[0, -1, 0]), 3)}.")
        lines = [Series("", x[[0, -1]], self.shown(np.zeros(2)), GUIDE)]
        for k, name in enumerate(self.classes):
            effect, low, high = self.shown(values[:, :, k])
            lines.append(Series(name, x, effect, STYLES[k + 1], band=(low, high)))
        histogram = _histogram(x, sample, shares if isinstance(term, Curve) else None, log)
        return Chart(self.title, Axis(term.name, log), Axis(self.measure), lines, histogram, " ".join(self.notes))

    def levels(self) -> LevelChart:
        term, values, shares, kind = self.term, self.values, self.shares, self.fit.kind
        labels = [short_label(term.name, label) for label in self.labels]
        if (reference := _reference(term)) is not None:  # it has no feature, and so no band
            own = np.full((3, 1, values.shape[2]), math.nan)
            own[0] = -np.array(self.fit.mean)
            labels, values, shares = [reference, *labels], np.hstack([own, values]), np.append(1 - shares.sum(), shares)
            self.notes.append(f"The intervals are of each difference from {quoted(reference)}.")
        is_ordered, sizes = isinstance(term, Bins | Dates), np.abs(values[0]).max(axis=1, initial=0.0)
        by_share = kind in ("category", "bins") and not np.isnan(shares).any()
        claims = shares if by_share else sizes * np.sqrt(np.abs(np.nan_to_num(shares, nan=1.0)))
        kept = np.sort(np.argsort(-claims, kind="stable")[: MAX_ORDERED_LEVELS if is_ordered else MAX_LEVELS])
        if not is_ordered:
            kept = kept[np.argsort(-values[0, kept, 0], kind="stable")]
        if len(kept) < len(labels):
            self.notes.append(
                f"These are the {len(kept)} {'commonest' if by_share else 'strongest'} of {len(labels):,}."
            )
        if kind in ("features", "pair"):  # the mean of such a feature is no share of the rows
            shares = np.full(len(shares), math.nan)
        lines = []
        for k, name in enumerate(self.classes):
            effect, low, high = self.shown(values[:, kept, k])
            lines.append(Series(name, effect, None, STYLES[k + 1], bars=(low, high), joined=False))
        names, neutral = [labels[i] for i in kept], float(self.shown(0.0))
        return LevelChart(self.title, Axis(self.measure), names, lines, shares[kept], neutral, " ".join(self.notes))

    def grid(self, term: PairTable) -> HeatMap:
        shape = self.effects["shape"]
        has_rows = self.shares.reshape(shape) > 0
        values = np.where(has_rows[:, :, None], self.values[0].reshape(*shape, -1), math.nan)
        kept = [np.flatnonzero(has_rows.any(axis=other)) for other in (1, 0)]
        first, second = (
            Axis(side.name, names=np.array(self._cell_names(side), object)[cells].tolist())
            for side, cells in zip(term.sides, kept, strict=True)
        )
        return self._heat_map(first, second, values[np.ix_(*kept)], self.shares.reshape(shape)[np.ix_(*kept)])

    def product(self, term: Interaction) -> HeatMap:
        (first, left), (second, right) = (self._side(name) for name in (term.left, term.right))
        rows, columns = np.divmod(term.keys.astype(np.intp), self.model.encoding[term.right].width)
        values = np.einsum(
            "ik,jk,sk->ijs", left[:, rows], right[:, columns], self.model.coef[:, self.span], optimize=True
        )
        return self._heat_map(first, second, values - np.array(self.fit.mean), np.ones(values.shape[:2]))

    def _side(self, name: str) -> tuple[Axis, np.ndarray]:
        """The values at which a factor of a product is shown, and its features at each."""
        term = self.model.encoding[name]
        if isinstance(term, Numbers):
            names = figures(untransformed(term.mean + term.scale * PRODUCT_POINTS, term.transform).tolist(), 3)
            return Axis(name, names=names), np.outer(PRODUCT_POINTS, np.eye(term.width)[0])
        names = [short_label(name, term.label(feature)) for feature in range(term.width)]
        if (reference := _reference(term)) is None:
            return Axis(name, names=names), np.eye(term.width)
        return Axis(name, names=[reference, *names]), np.eye(term.width + 1)[:, 1:]

    def _cell_names(self, side: Ranges | Groups) -> list[str]:
        term = self.model.encoding[side.column]
        if isinstance(side, Groups):
            return [short_label(side.name, side.label(term, cell)) for cell in range(side.size)]
        edges = figures(untransformed(side.edges, getattr(term, "transform", "none")).tolist(), 3)
        return [*(f"≤ {edge}" for edge in edges), f"> {edges[-1]}" if edges else "any", GAP]

    def _heat_map(self, first: Axis, second: Axis, values: np.ndarray, shares: np.ndarray) -> HeatMap:
        """Of the class whose effects vary most. Half of each side's room goes by the share of the data."""
        k = int(np.nanstd(values, axis=(0, 1)).argmax())
        values, shares = values[:, :, k], shares / shares.sum()
        sizes = np.nan_to_num(np.abs(values)).ravel()
        rising = np.argsort(sizes)
        full = rising[np.searchsorted(shares.ravel()[rising].cumsum(), FULL_COLOUR)]
        limit = float(sizes[full] or sizes.max() or 1.0)
        rows, columns = (np.append(0, (each + 1 / len(each)).cumsum() / 2) for each in (shares.sum(1), shares.sum(0)))
        low, high = (figure(self.shown(end(values)), 3) for end in (np.nanmin, np.nanmax))
        verb = "multiplies" if self.model.link == "log" else "adds to"
        note = f"It runs from {low} to {high}, and {verb} the columns' own effects."
        if len(self.model.coef) > 1:
            note += f" This is for {quoted(self.model.classes[k])}, on which it has most effect."
        ticks = [figure(self.shown(each), 3) for each in (-limit, 0.0, limit)]
        return HeatMap(self.title, second, first, values, (rows, columns), limit, self.measure, ticks, note)


def _can_be_side(model: FittedTable, name: str) -> bool:
    term = model.encoding[name]
    return isinstance(term, Numbers | Categories | Bins) and term.width <= MAX_ORDERED_LEVELS


def _reference(term: object) -> str | None:
    """The level that has no feature, if there is one."""
    if isinstance(term, Bins):
        return short_label(term.name, term.label(-1)) if term.against_first else None
    return (term.reference or GAP) if isinstance(term, Categories) and term.reference is not None else None


def _line_over(term: Numbers, values: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A straight line and its band, from where `effects` gives them to the range of some numbers."""
    ends = np.quantile(numbers, [OUTER_SHARE, 1 - OUTER_SHARE], method="nearest")
    ends = ends if ends[0] < ends[1] else np.array([numbers.min(), numbers.max()])
    ends = np.log(ends) if term.transform == "log" else np.log1p(ends) if term.transform == "log1p" else ends
    points = np.linspace(ends[0], ends[1], POINTS_ON_LINE)
    deviations = ((points - term.mean) / term.scale)[:, None]
    (at_mean, _, _), (at_one, _, high) = (values[:, list(LINE_POINTS).index(each)] for each in (0, 1))
    effect, half_width = at_mean + deviations * (at_one - at_mean), np.abs(deviations) * (high - at_one)
    return untransformed(points, term.transform), np.array([effect, effect - half_width, effect + half_width])


def _histogram(x: np.ndarray, sample: Sample | None, shares: np.ndarray | None, log: bool) -> Sample | None:
    """Over the range of `x`, from a sample, or else from each knot's share, spread over the values nearest to it."""
    if not x[0] < x[-1]:
        return None
    edges = (np.geomspace if log else np.linspace)(x[0], x[-1], HISTOGRAM_BARS + 1)
    numbers, width = sample[0] if sample else x, math.ceil((x[-1] - x[0]) / HISTOGRAM_BARS)
    if not log and (numbers == np.rint(numbers)).all() and x[-1] - x[0] >= HISTOGRAM_BARS / 10:
        # Bars that held one whole number or two in turn would look like a comb.
        edges = x[0] - 0.5 + width * np.arange((x[-1] - x[0]) // width + 2)
    if sample:
        return edges, np.histogram(numbers.clip(edges[0], edges[-1]), edges, weights=sample[1])[0]
    if shares is None:
        return None
    cells = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
    return edges, np.diff(np.interp(edges, cells, np.append(0, shares.cumsum())))
