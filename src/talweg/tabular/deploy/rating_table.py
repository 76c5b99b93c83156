"""A model as a table of effects, from which a prediction can be worked out by hand."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from talweg.io.arrays import from_strings
from talweg.io.notation.csv_text import cells, csv_rows
from talweg.tabular.deploy.calendar import calendar_tables
from talweg.tabular.deploy.parts import bin_features, group_cells, raw_edges
from talweg.tabular.deploy.scorecard import Scorecard
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import MONTHS, WEEKDAYS, Dates
from talweg.tabular.features.description import untransformed
from talweg.tabular.features.encoding import Encoding
from talweg.tabular.features.interactions import Interaction
from talweg.tabular.features.surfaces import Groups, PairTable, Ranges
from talweg.tabular.features.terms import Categories, Numbers, Term

FIRST_HEADINGS = "term,level,effect,"
#: A knot's logarithm gives back the user's number to about this many digits.
DIGITS = 14


class Line(NamedTuple):
    """Some rows that a term treats alike, and the feature or the cell of a grid that they have."""

    kind: str
    level: str
    #: −1 for none.
    feature: int
    #: The feature's value, or for a slope its value for each unit.
    value: float = 1.0


#: A term's name, one line or a pair of them, and the effect on each score.
Rating = tuple[str, tuple[Line, ...], np.ndarray]


def rating_table(card: Scorecard) -> bytes:
    """The CSV file for a model."""
    target, has_classes = card.target, len(card.coef) > 1
    rows = []
    for name, lines, effects in _ratings(card):
        first, second = (*lines, Line("", "", -1))[:2]
        for label, effect in zip(target.labels if has_classes else [""], effects.tolist(), strict=True):
            with np.errstate(over="ignore"):
                figures = ["", ""] if np.isnan(effect) else [repr(effect + 0.0), repr(float(np.exp(effect)))]
            rows.append([name, first.level, *figures, first.kind, second.level, second.kind, str(label)])
    headings = ["term", "level", "effect", "multiplier", "kind", "second_level", "second_kind", "class"]
    has_pairs = bool(card.encoding.interactions or card.encoding.surfaces)
    shown = [True, True, True, target.loss.link == "log", True, has_pairs, has_pairs, has_classes]
    columns = zip(headings, *rows, strict=True)
    return csv_rows([cells(from_strings(column)) for column, is_shown in zip(columns, shown, strict=True) if is_shown])


def _ratings(card: Scorecard) -> Iterator[Rating]:
    encoding, roles = card.encoding, card.target.roles
    yield "(intercept)", (Line("base", "", -1),), card.intercept
    for name, term, start in zip(card.names, encoding.terms, encoding.starts, strict=False):
        found: dict[tuple[Line, ...], np.ndarray] = defaultdict(lambda: np.zeros(len(card.coef)))
        for lines, feature, value in _features(term, encoding):
            place = tuple(Line(line.kind, line.level, -1) for line in lines)
            found[place] += value * card.effects[start + feature if feature >= 0 else -1]
        yield from ((name, lines, effects) for lines, effects in found.items())
    for kind, column in (("offset", roles.offset), ("exposure", roles.exposure)):
        if column:
            yield column, (Line(kind, "", -1),), np.full(len(card.coef), np.nan)


def _features(
    term: Term | Interaction | PairTable, encoding: Encoding
) -> Iterator[tuple[tuple[Line, ...], int, float]]:
    if isinstance(term, PairTable):
        first, second = (_side(side, encoding[side.column]) for side in term.sides)
        yield from (((a, b), a.feature * term.second.size + b.feature, 1.0) for a in first for b in second)
    elif isinstance(term, Interaction):
        left, right = (_by_feature(encoding[name]) for name in (term.left, term.right))
        for feature, key in enumerate(term.keys.tolist()):
            i, j = divmod(key, encoding[term.right].width)
            yield from (((a, b), feature, a.value * b.value) for a in left[i] for b in right[j])
    else:
        yield from (((line,), line.feature, line.value) for line in _lines(term))


def _by_feature(term: Term) -> dict[int, list[Line]]:
    found = defaultdict(list)
    for line in _lines(term):
        found[line.feature].append(line)
    return found


def _lines(term: Term) -> list[Line]:
    if isinstance(term, Categories):
        levels = [each for each in (term.reference, *term.levels) if each]
        known = [Line("level", level, term.feature_of(level)) for level in levels]
        return [*known, Line("missing", "(missing)", term.feature_of("")), Line("unseen", "(unseen)", -1)]
    if isinstance(term, Bins):
        return _ranges(list(term.edges), bin_features(term).tolist())
    if isinstance(term, Dates):
        return [line for part in _date_parts(term) for line in part]
    assert isinstance(term, Numbers | Curve)
    scale = "" if term.transform == "none" else f"{term.transform} "
    missing = Line("missing", "(missing)", term.width - 1 if term.missing else -1)
    if isinstance(term, Numbers):
        return [Line(f"{scale}slope", _point(term.mean, term), 0, 1 / term.scale), missing]
    return [*(Line(f"{scale}knot", _point(knot, term), i) for i, knot in enumerate(term.knots.tolist())), missing]


def _point(value: float, term: Numbers | Curve) -> str:
    return _figure(value) if term.transform == "none" else f"{untransformed(value, term.transform):.{DIGITS}g}"


def _figure(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _ranges(edges: list[float], features: list[int]) -> list[Line]:
    lines = [Line("up to", _figure(edge), feature) for edge, feature in zip(edges, features, strict=False)]
    top = Line("above", _figure(edges[-1]), features[-2]) if edges else Line("any", "", features[-2])
    return [*lines, top, Line("missing", "(missing)", features[-1])]


def _date_parts(term: Dates) -> list[list[Line]]:
    """The lines of each of `DATE_PARTS`. Each but the year's ends with that of a missing date."""
    tables = calendar_tables(term)
    trend, kind, months = [Line("year slope", _figure(term.mean), 0, 1 / term.scale)], "month", MONTHS.split()
    if tables.years:
        kind, months = "year and month", [f"{year:04} {month}" for year in tables.years for month in months]
        trend = [Line(kind, month, 0, value) for month, value in zip(months, tables.trend.tolist(), strict=False)]
    parts = (
        (kind, months, tables.months),
        ("weekday", WEEKDAYS.split(), tables.weekdays),
        ("hour", map(str, range(24)), tables.hours),
    )
    return [
        trend,
        *(
            [
                *(Line(kind, level, feature) for level, feature in zip(levels, features.tolist(), strict=False)),
                Line("missing", "(missing)", int(features[-1])),
            ]
            for kind, levels, features in parts
        ),
    ]


def _side(side: Ranges | Groups, term: Term) -> list[Line]:
    """Lines whose features are the cells of one side of a grid. The levels that share its fullest cell are one."""
    if isinstance(side, Ranges):
        edges = raw_edges(side.edges, term)
        return _ranges(edges.tolist(), list(range(side.size)))
    lines = _date_parts(term)[side.part] if isinstance(term, Dates) else _lines(term)
    places = group_cells(side, np.array([line.feature for line in lines]))
    lines = [line._replace(feature=place) for line, place in zip(lines, places.tolist(), strict=True)]
    sizes = np.bincount([line.feature for line in lines if line.kind == "level"], minlength=1)
    if sizes.max() < 2:
        return lines
    rest = int(sizes.argmax())
    return [*(line for line in lines if line.kind != "level" or line.feature != rest), Line("other", "(other)", rest)]
