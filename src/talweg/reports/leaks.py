"""Columns that hold part of the target. The search reads the rows alone, so it does not depend on the model."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from talweg.reports.columns import CheckedColumn
from talweg.reports.evidence import Evidence
from talweg.tabular.fit.scored import thinned
from talweg.wording import quoted

#: So many rows give a share of variance to about a hundredth, and with fewer than the second figure none is sure.
MAX_ROWS, MIN_ROWS = 10_000, 300
#: So many of the commonest classes stand for the target.
MAX_CLASSES = 5
#: A number is cut into so many ranges to see what it explains, and so many columns are compared in pairs.
RANGES, MAX_COMPARED = 30, 40
#: The gap between two columns is suspect if it explains this share of the target, and this many times what they
#: explain apart. Independent causes add up, so only two measurements of nearly the same thing come to that.
SUSPECT_SHARE, SUSPECT_FACTOR = 0.4, 3.0
#: A mark is suspect if its rows all have one outcome, but for this share of the exceptions that chance would give.
#: Chance must give so many, and the rows must be so large a part of all that have the outcome.
MAX_EXCEPTIONS, MIN_EXPECTED, MIN_REACH = 0.01, 25, 0.1


class Leak(NamedTuple):
    column: str
    #: What shows it, as a sentence.
    reason: str


def find_leaks(evidence: Evidence) -> list[Leak]:
    """At most one for each column."""
    found: dict[str, Leak] = {}
    for leak in (*_gaps(evidence), *_marks(evidence)):
        found.setdefault(leak.column, leak)
    return list(found.values())


def _gaps(evidence: Evidence) -> Iterator[Leak]:
    """Columns such as an actual time, whose difference from a planned one, or ratio to it, is much of the target."""
    rows = evidence.rows
    if len(rows.y) < MIN_ROWS:
        return
    some = thinned(len(rows.y), min(1.0, MAX_ROWS / len(rows.y)))
    # Classes have no order, and among numbers a few large ones must not decide.
    target = _indicators(rows.y[some]) if evidence.model.classes else _ranks(rows.y[some])[:, None]
    ordered = [column for column in evidence.values if column.holds != "categories"][:MAX_COMPARED]
    values = {column: evidence.values[column][some] for column in ordered}
    alone = {column: _explained(values[column], target) for column in ordered}
    found = []
    for pair in combinations(ordered, 2):
        # The planned value says less of the target than the actual one does.
        plan, actual = sorted(pair, key=alone.__getitem__)
        apart = alone[plan] + alone[actual]
        if SUSPECT_FACTOR * apart > 1 or plan.holds != actual.holds:
            continue
        gaps = {"difference": values[actual] - values[plan]}
        if plan.holds == "numbers" and not (values[plan] <= 0).any():
            gaps["ratio"] = values[actual] / values[plan]
        share, how = max((_explained(gap, target), how) for how, gap in gaps.items())
        if share > max(SUSPECT_SHARE, SUSPECT_FACTOR * apart):
            reason = (
                f"The {how} between {quoted(actual.name)} and {quoted(plan.name)} explains {share:.0%} of the "
                f"target, and by themselves they explain {alone[actual]:.0%} and {alone[plan]:.0%}."
            )
            found.append((share, Leak(actual.name, reason)))
    yield from (leak for _, leak in sorted(found, reverse=True))


def _marks(evidence: Evidence) -> Iterator[Leak]:
    """Cells that are filled in only once the outcome is known, such as the date of a cancellation or a claim's cost."""
    counts = evidence.counts
    for outcome, has_it in _outcomes(evidence):
        events = counts * has_it
        others = 1 - events.sum() / counts.sum()
        for column, values in evidence.values.items():
            for mark, marked in _candidate_marks(column, values, events):
                count, hits = counts @ marked, events @ marked
                is_pure = count * others >= MIN_EXPECTED and count - hits <= MAX_EXCEPTIONS * count * others
                if is_pure and hits >= MIN_REACH * events.sum():
                    reason = f"Of {count:,.0f} rows in which {quoted(column.name)} is {mark}, {hits:,.0f} {outcome}."
                    yield Leak(column.name, reason)


def _outcomes(evidence: Evidence) -> list[tuple[str, np.ndarray]]:
    """The commonest classes, or for a number zero and the rest, each with its rows. The rarest is first."""
    y, labels = evidence.rows.y, evidence.model.classes
    if labels:
        found = [(f"are {quoted(labels[int(code)])}", y == code) for code in _commonest(y)]
    else:
        found = [("have a target of zero", y == 0), ("have a target other than zero", y != 0)] if (y == 0).any() else []
    return sorted(found, key=lambda each: evidence.counts @ each[1])


def _candidate_marks(column: CheckedColumn, values: np.ndarray, events: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if column.holds == "categories":
        features = values.astype(np.intp)
        for feature in np.flatnonzero(np.bincount(features + 1, events) > MIN_REACH * events.sum()) - 1:
            yield quoted(column.level(int(feature))), features == feature
        usual = int(np.bincount(features + 1).argmax()) - 1
        yield f"not {quoted(column.level(usual))}", features != usual
    else:
        yield "missing", np.isnan(values)
        yield "not missing", ~np.isnan(values)
        yield "zero", values == 0
        yield "not zero", np.abs(values) > 0


def _explained(values: np.ndarray, target: np.ndarray) -> float:
    """The share of the target's variance that lies between ranges of the values, less what chance would put there."""
    ranked = np.sort(values[~np.isnan(values)])
    codes = np.searchsorted(ranked[len(ranked) * np.arange(1, RANGES) // RANGES] if len(ranked) else ranked, values)
    codes[np.isnan(values)] = RANGES
    sizes, centred = np.bincount(codes), target - target.mean(axis=0)
    between = sum((np.bincount(codes, each) ** 2 / sizes.clip(min=1)).sum() for each in centred.T)
    within = 1 - between / (np.vdot(centred, centred) or 1.0)
    return max(0.0, float(1 - within * (len(codes) - 1) / (len(codes) - np.count_nonzero(sizes))))


def _indicators(codes: np.ndarray) -> np.ndarray:
    """Of the commonest classes, which have most of the variance."""
    return (codes[:, None] == _commonest(codes)).astype(float)


def _commonest(codes: np.ndarray) -> np.ndarray:
    classes, sizes = np.unique(codes, return_counts=True)
    return classes[np.argsort(-sizes)[:MAX_CLASSES]]


def _ranks(values: np.ndarray) -> np.ndarray:
    _, place, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (sizes.cumsum() - sizes / 2)[place]
