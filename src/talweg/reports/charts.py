"""What a chart shows. A report draws these as SVG, and `talweg.plot` with Matplotlib."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from talweg.wording import printable

#: Okabe and Ito's colours, which colour-blind readers can tell apart. Each has its own dashes as well.
STYLES = (
    ("#000000", ""),
    ("#0072b2", ""),
    ("#d55e00", "7 3"),
    ("#009e73", "2 3"),
    ("#cc79a7", "9 3 2 3"),
    ("#e69f00", "13 4"),
    ("#56b4e9", "4 2"),
)
#: For what the data is measured against.
GUIDE = ("#767676", "4 4")
#: For where the data lies, and the share of a chart's height that its tallest bar takes.
DATA_COLOUR, DATA_HEIGHT = "#d4d4d4", 0.25
#: A heat map's lowest, middle and highest colours, and that of a cell without rows.
HEAT_COLOURS, NO_ROWS_COLOUR = ("#0072b2", "#ffffff", "#d55e00"), "#d4d4d4"
#: The letters of a name in a chart's title, which is about two lines.
TITLE_LETTERS = 80
#: From this many points on, dots run together.
MAX_DOTS = 40


class Series(NamedTuple):
    """Points to be joined. One without a name is left out of the legend."""

    name: str
    x: Any
    y: Any
    #: Its colour and its dashes.
    style: tuple[str, str] = STYLES[1]
    dots: bool = False
    #: The ends of a bar through each point, and the edges of a band along the line.
    bars: tuple[Any, Any] | None = None
    band: tuple[Any, Any] | None = None
    joined: bool = True


class Axis(NamedTuple):
    label: str
    log: bool = False
    #: Values that it spans besides the lines', so that charts can share a scale.
    covers: Sequence[float] = ()
    #: What stands at 0, 1, 2 and so on, in place of those numbers.
    names: Sequence[str] = ()


class Chart(NamedTuple):
    """Lines over two axes."""

    title: str
    x: Axis
    y: Axis
    lines: Sequence[Series]
    #: The edges of bars along the bottom, and their heights in any unit.
    histogram: tuple[np.ndarray, np.ndarray] | None = None
    note: str = ""


class LevelChart(NamedTuple):
    """A row for each level. The `x` of each series is its values, and its `y` is not used."""

    title: str
    x: Axis
    levels: Sequence[str]
    lines: Sequence[Series]
    #: Each level's share of the data, which is NaN where it is not known.
    shares: np.ndarray
    #: Where to draw a line for no effect.
    neutral: float | None = None
    note: str = ""


class HeatMap(NamedTuple):
    """A colour for each cell of a grid. The axes have `names`."""

    title: str
    x: Axis
    y: Axis
    #: A row for each name on `y`, from the bottom up. Zero is white, and NaN is a cell without rows.
    values: np.ndarray
    #: Where its rows and its columns begin and end, from 0 to 1.
    edges: tuple[np.ndarray, np.ndarray]
    #: The size that has the full colour, what the values are, and how its lowest, middle and highest are written.
    limit: float
    label: str
    ticks: Sequence[str]
    note: str = ""


AnyChart = Chart | LevelChart | HeatMap


def spanned(lines: Sequence[Series], values: Sequence[Any]) -> list[np.ndarray]:
    """What an axis must hold: the lines' values, and their bars and bands unless those reach far beyond."""
    points = np.concatenate([np.asarray(each, float) for each in values])
    points = points[np.isfinite(points)]
    ends = [np.asarray(end, float) for line in lines for end in (*(line.bars or ()), *(line.band or ()))]
    if not (len(points) and ends):
        return [points]
    # A rare level's interval would otherwise flatten all the rest, but a typical one must show.
    widths = np.abs(np.concatenate(ends[1::2]) - np.concatenate(ends[::2]))
    room = max(np.ptp(points) / 2, np.median(widths[np.isfinite(widths)]) if np.isfinite(widths).any() else 0.0)
    return [points, *(end.clip(points.min() - room, points.max() + room) for end in ends)]


def spaced(edges: np.ndarray, most: int) -> list[tuple[int, float]]:
    """The cells of a heat map's side that have room for a name, if so many names fill it, and their middles."""
    found: list[tuple[int, float]] = []
    for cell, middle in enumerate(((edges[1:] + edges[:-1]) / 2).tolist()):
        if not found or middle - found[-1][1] >= 1 / most:
            found.append((cell, middle))
    return found


def fitted_to(text: str, width: int) -> str:
    """The text in about the room of so many average letters. It is cut in the middle, as names often differ last."""
    text = printable(text)
    sizes = [2 if unicodedata.east_asian_width(c) in "WF" or c in "WM@" else 1.25 if c.isupper() else 1 for c in text]
    if sum(sizes) <= width:
        return text
    head = sum(total <= 0.6 * (width - 2) for total in accumulate(sizes))
    tail = sum(total <= 0.4 * (width - 2) for total in accumulate(reversed(sizes)))
    return f"{text[:head]}…{text[len(text) - tail :]}"
