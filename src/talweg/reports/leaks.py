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
#: A mark is suspect if this share of its rows have the rarer outcome. They must be so many, and so large a part of
#: all the rows that have it.
PURITY, MIN_MARKED, MIN_REACH = 0.995, 30, 0.1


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
    y, model = evidence.rows.y, evidence.model
    if len(model.classes) != 2 and model.link != "log":
        return
    is_common = np.average(y > 0, weights=evidence.counts) > 0.5
    events = evidence.counts * ((y > 0) != is_common)
    if model.classes:
        outcome = f"are {quoted(model.classes[0 if is_common else 1])}"
    else:
        outcome = "have a target of zero" if is_common else "have a target above zero"
    for column, values in evidence.values.items():
        for mark, marked in _candidate_marks(column, values, events):
            count, hits = evidence.counts @ marked, events @ marked
            if hits >= max(MIN_MARKED, PURITY * count, MIN_REACH * events.sum()):
                reason = f"Of {count:,.0f} rows in which {quoted(column.name)} is {mark}, {hits:,.0f} {outcome}."
                yield Leak(column.name, reason)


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
    classes, sizes = np.unique(codes, return_counts=True)
    return (codes[:, None] == classes[np.argsort(-sizes)[:MAX_CLASSES]]).astype(float)


def _ranks(values: np.ndarray) -> np.ndarray:
    _, place, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (sizes.cumsum() - sizes / 2)[place]
