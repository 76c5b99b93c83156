"""A column of dates as small tables, which are found by asking its term about each month, weekday and hour."""

from dataclasses import replace
from datetime import MAXYEAR, MINYEAR
from typing import NamedTuple

import numpy as np

from talweg.io.options import ReadOptions
from talweg.io.typed import ArrowTable
from talweg.tabular.features.dates import Dates
from talweg.tabular.features.surfaces import indicated

#: It starts on a Monday.
ANY_YEAR = 2001


class CalendarTables(NamedTuple):
    """The features of a date's parts, with −1 for none. The last entry of each array is for a missing date."""

    #: Where training was shorter than a year, the years that differ. Any other is like the nearest of these.
    years: range | None
    #: For each month, of each of those years if there are any: the standardised year that it counts as.
    trend: np.ndarray
    months: np.ndarray
    weekdays: np.ndarray
    hours: np.ndarray


def calendar_tables(term: Dates) -> CalendarTables:
    """Tabulate a term, with all that it does about parts that training did not see."""
    years = None
    if not term.spans_a_year:
        years = range(max(term.span[0] // 12 - 1, MINYEAR), min(term.span[1] // 12 + 1, MAXYEAR) + 1)
    months = [f"{year:04}-{month:02}-01" for year in years or [ANY_YEAR] for month in range(1, 13)]
    weekdays = [f"{ANY_YEAR}-01-{day:02}" for day in range(1, 8)]
    hours = [f"{ANY_YEAR}-01-01 {hour:02}:00" for hour in range(24)]
    found = []
    for slot, dates in enumerate([months, weekdays, hours], start=1):
        (batch,) = ArrowTable({term.name: [*dates, ""]}, ReadOptions()).batches([term.name])
        encoded, _ = replace(term, format=None).encode(batch)
        assert isinstance(encoded, list)
        found.append((encoded[0].value, indicated(encoded, slot, len(batch))))
    return CalendarTables(years, found[0][0], *(features for _, features in found))
