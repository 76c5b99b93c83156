"""Where a model's expectations miss on unseen rows: by a column, by a pair of columns, or by its own predictions."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from talweg.reports.columns import Bands, CheckedColumn, ranges
from talweg.reports.evidence import Evidence
from talweg.reports.outcomes import Comparer, Comparison, Outcomes

#: Each search accuses a model that is right at most about this often.
FALSE_ALARMS = 0.005
#: A band has about this many rows or more, and a column has so many bands. Deciles are usual for predictions.
ROWS_PER_BAND, MIN_BANDS, MAX_BANDS, PREDICTION_BANDS = 100, 4, 20, 10
#: Each side of a pair has so many bands, which is enough to show a product and leaves rows in every cell.
PAIR_BANDS = 4
#: Pairs are sought among so many columns, or fewer if that would visit more rows than this, which takes two seconds.
MAX_PAIRED, MAX_PAIR_ROWS = 40, 150_000_000
#: So many of the likeliest pairs are examined closely.
PAIRS_KEPT = 5


class Examined(NamedTuple):
    """Actual against expected in the bands of one column, of two, or with none, of the predictions."""

    columns: tuple[CheckedColumn, ...]
    #: The bands of each column, or of the predictions.
    sides: tuple[Bands, ...]
    outcomes: Outcomes
    comparison: Comparison
    #: Whether the misses are more than chance, given how many such tests were made.
    significant: bool

    def names_of(self, band: int) -> list[str]:
        """What a band of the comparison has on each side."""
        places = np.unravel_index(band, [len(side.names) for side in self.sides])
        return [side.names[place] for side, place in zip(self.sides, places, strict=True)]

    @property
    def misfits(self) -> bool:
        """Whether some miss is also large enough to matter."""
        return self.significant and self.comparison.worst is not None

    @property
    def gravity(self) -> tuple[bool, float]:
        """For sorting, the gravest last."""
        z = self.comparison.z
        return self.misfits, float(z @ z - len(z)) / math.sqrt(len(z))


class Misfits:
    """The searches, on the rows of some evidence. With several classes each shows the class that fares worst."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._count = int(np.clip(evidence.counts.sum() // ROWS_PER_BAND, MIN_BANDS, MAX_BANDS))

    @cached_property
    def by_column(self) -> list[Examined]:
        """One for each checked column, in order of importance."""
        return self._by_each(self.evidence.values)

    @cached_property
    def by_role(self) -> list[Examined]:
        """One for an exposure, and one for an offset."""
        return self._by_each(self.evidence.role_values)

    def _by_each(self, columns: dict[CheckedColumn, np.ndarray]) -> list[Examined]:
        evidence, comparers = self.evidence, self.evidence.weighted_comparers
        tests, found = len(columns) * len(comparers), []
        for column, values in columns.items() if comparers else ():
            bands = column.bands(values, evidence.rows.weight, self._count)
            each_class = (_examine((column,), (bands,), comparer, tests) for comparer in comparers)
            found.append(max(each_class, key=lambda each: each.gravity))
        return found

    @cached_property
    def by_pair(self) -> list[Examined]:
        """The pairs that misfit, the gravest first, among the columns that fit by themselves."""
        evidence, comparers = self.evidence, self.evidence.weighted_comparers
        most = min(MAX_PAIRED, math.isqrt(2 * MAX_PAIR_ROWS // max(len(evidence.counts) * len(comparers), 1)))
        columns = [each.columns[0] for each in self.by_column if not each.misfits][:most]
        sides = {each: each.bands(evidence.values[each], evidence.rows.weight, PAIR_BANDS) for each in columns}
        tried = []
        for first, second in combinations(columns, 2):
            codes = _crossed((sides[first], sides[second]))
            for comparer in comparers:
                tried.append((comparer.compare(codes, net=True, by_group=False).p_value, first, second, comparer))
        found: dict[tuple[CheckedColumn, ...], Examined] = {}
        for _, first, second, comparer in sorted(tried, key=lambda each: each[0])[:PAIRS_KEPT]:
            examined = _examine((first, second), (sides[first], sides[second]), comparer, len(tried))
            if examined.misfits:
                found.setdefault(examined.columns, examined)
        return sorted(found.values(), key=lambda each: each.gravity, reverse=True)

    @cached_property
    def by_prediction(self) -> list[Examined]:
        """One for each class that is checked, or else just one. Class weights do not count here."""
        comparers, count = self.evidence.comparers, min(self._count, PREDICTION_BANDS)
        bands = ((ranges(each.outcomes.predicted, each.outcomes.weight, count),) for each in comparers)
        return [_examine((), *each, len(comparers)) for each in zip(bands, comparers, strict=True)]

    def __iter__(self) -> Iterator[Examined]:
        """The columns that misfit, the gravest first, and then the pairs."""
        yield from sorted(
            (each for each in self.by_column if each.misfits), key=lambda each: each.gravity, reverse=True
        )
        yield from self.by_pair


def _examine(columns: tuple[CheckedColumn, ...], sides: tuple[Bands, ...], comparer: Comparer, tests: int) -> Examined:
    comparison = comparer.compare(_crossed(sides), net=bool(columns))
    return Examined(columns, sides, comparer.outcomes, comparison, comparison.p_value * tests < FALSE_ALARMS)


def _crossed(sides: tuple[Bands, ...]) -> np.ndarray:
    """Each row's cell in the grid of one or two sides."""
    return sides[0].codes if len(sides) == 1 else sides[0].codes * len(sides[1].names) + sides[1].codes
