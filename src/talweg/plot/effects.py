"""The terms of a table's model, as its report draws them."""

import math
import textwrap
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.extras import extra
from talweg.inputs import check_count
from talweg.plot.canvas import axes, plain
from talweg.reports.charts import (
    DATA_COLOUR,
    DATA_HEIGHT,
    GUIDE,
    HEAT_COLOURS,
    NO_ROWS_COLOUR,
    AnyChart,
    Chart,
    HeatMap,
    LevelChart,
    Series,
    fitted_to,
    spaced,
    spanned,
)

#: The letters in the name of a level, in a title or the name of an axis, and in a line of a note.
LEVEL_LETTERS, TITLE_LETTERS, NOTE_LETTERS = 22, 48, 60
#: More charts than this make a figure too large to draw.
MAX_PANELS = 100
#: A heat map names at most so many of its rows, and of its columns.
MAX_TICKS = 20
#: In inches, the size of one of several charts, and the height that a level needs. So many charts go in a row.
PANEL, LEVEL_HEIGHT, PANELS_ACROSS = (4.8, 3.6), 0.16, 3


def term(model: Any, name: str, ax: Any = None, *, data: Any = None, level: float = 0.95) -> Any:
    """Draw one term: a curve over its histogram, categories beside their shares, or a pair as a heat map.

    Parameters
    ----------
    model : TableModel
        From `talweg.fit`, or loaded from its file.
    name : str
        A key of `model.terms`.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    data : path or data frame, optional
        Rows for a number's histogram, which count alike. Without them a curve has that of the training rows, and a
        straight line has none.
    level : float
        The confidence level of the bands.

    Returns
    -------
    matplotlib.axes.Axes
    """
    (chart,) = _charts(model, [name], data, level)
    return _draw(chart, axes(ax))


def terms(model: Any, *, data: Any = None, level: float = 0.95, most: int = 12) -> list[Any]:
    """Draw the most important terms in one new figure.

    Parameters
    ----------
    model, data, level
        As for `term`.
    most : int
        How many terms to draw. Those that have no effect are left out.

    Returns
    -------
    list of matplotlib.axes.Axes
        One for each term, the most important first.
    """
    _check_model(model)
    names = [name for name, each in model.terms.items() if each["importance"] != 0] or list(model.terms)
    charts = _charts(model, names[: check_count("most", most, 1, MAX_PANELS)], data, level)
    across = min(len(charts), PANELS_ACROSS)
    down = math.ceil(len(charts) / across)
    levels = max(len(chart.levels) if isinstance(chart, LevelChart) else 0 for chart in charts)
    size = PANEL[0] * across, max(PANEL[1], LEVEL_HEIGHT * levels + 1) * down
    figure = extra("plot", "matplotlib.pyplot").figure(layout="constrained", figsize=size)
    return [_draw(chart, figure.add_subplot(down, across, place)) for place, chart in enumerate(charts, 1)]


def _check_model(model: Any) -> None:
    if not hasattr(model, "contributions"):
        raise InputError(f"only a model from talweg.fit has terms to draw, and this is a {type(model).__name__}")


def _charts(model: Any, names: list[str], data: Any, level: float) -> list[AnyChart]:
    from talweg.reports.term_charts import term_chart  # it loads the readers of tables, which other plots do not need

    _check_model(model)
    numbers = [name for name in names if name in model.fits and model.fits[name].kind in ("linear", "curve")]
    samples = {}
    if data is not None and numbers:
        scored = model.scored(model.open(data), per_exposure=model.target.roles.exposure is not None)
        values = np.hstack([[batch[name].numbers() for name in numbers] for batch, _ in scored])
        samples = {name: (each, np.ones(len(each))) for name, each in zip(numbers, values, strict=True)}
    return [term_chart(model, name, samples.get(name), level) for name in names]


def _draw(chart: AnyChart, ax: Any) -> Any:
    if isinstance(chart, HeatMap):
        _heat_map(chart, ax)
    else:
        _curve(chart, ax) if isinstance(chart, Chart) else _levels(chart, ax)
        ax.grid(True, alpha=0.25)
        if any(line.name for line in chart.lines):
            ax.legend(fontsize="small")
    ax.set_title(_label(chart.title))
    ax.set_xlabel(_label(chart.x.label))
    if chart.note:
        ax.annotate(
            "\n".join(map(plain, textwrap.wrap(chart.note, NOTE_LETTERS))),
            (0.5, 0),
            (0, -4),
            xycoords=ax.xaxis.label,
            textcoords="offset points",
            ha="center",
            va="top",
            fontsize="x-small",
        )
    return ax


def _curve(chart: Chart, ax: Any) -> None:
    if chart.histogram:
        edges, heights = chart.histogram
        tops = DATA_HEIGHT * heights / (heights.max() or 1.0)
        ax.fill_between(edges, [*tops, 0], step="post", color=DATA_COLOUR, lw=0, transform=ax.get_xaxis_transform())
    for line in chart.lines:
        if line.band:
            ax.fill_between(line.x, *line.band, color=line.style[0], alpha=0.2, lw=0)
        ax.plot(line.x, line.y, color=line.style[0], linestyle=_dashes(line.style), label=_legend(line))
    ax.set(xscale="log" if chart.x.log else "linear", ylabel=_label(chart.y.label))
    ax.set_ylim(_limits(spanned(chart.lines, [line.y for line in chart.lines])))


def _levels(chart: LevelChart, ax: Any) -> None:
    places, shares = np.arange(len(chart.levels)), np.nan_to_num(chart.shares)
    if shares.any():
        widths = DATA_HEIGHT * shares / shares.max()
        ax.barh(places, widths, left=1 - widths, color=DATA_COLOUR, transform=ax.get_yaxis_transform())
    for k, line in enumerate(chart.lines):
        y = places + 0.7 * (k - (len(chart.lines) - 1) / 2) / len(chart.lines)
        ax.hlines(y, *(line.bars or (line.x, line.x)), color=line.style[0], lw=1)
        ax.plot(line.x, y, "o", markersize=4, color=line.style[0], label=_legend(line))
    ax.axvline(chart.neutral, color=GUIDE[0], linestyle=_dashes(GUIDE))
    low, high = _limits(spanned(chart.lines, [[chart.neutral], *(line.x for line in chart.lines)]))
    ax.set(xlim=(low, high + (high - low) * DATA_HEIGHT * shares.any() * 4 / 3), ylim=(max(len(places), 1) - 0.5, -0.5))
    ax.set_yticks(places, [_label(name, LEVEL_LETTERS) for name in chart.levels], fontsize="small")


def _heat_map(chart: HeatMap, ax: Any) -> None:
    colours = extra("plot", "matplotlib.colors").LinearSegmentedColormap.from_list("effects", HEAT_COLOURS)
    colours = colours.with_extremes(bad=NO_ROWS_COLOUR)
    image = ax.pcolormesh(*chart.edges[::-1], chart.values, cmap=colours, vmin=-chart.limit, vmax=chart.limit)
    bar = ax.figure.colorbar(image, ax=ax, label=_label(chart.label))
    bar.set_ticks([-chart.limit, 0, chart.limit], labels=chart.ticks)
    for side, axis, edges, turn in zip((ax.yaxis, ax.xaxis), (chart.y, chart.x), chart.edges, (0, 90), strict=True):
        cells, middles = zip(*spaced(edges, MAX_TICKS), strict=True)
        side.set_ticks(middles, [_label(axis.names[i], LEVEL_LETTERS) for i in cells], fontsize="small", rotation=turn)
    ax.set_ylabel(_label(chart.y.label))


def _limits(values: list[np.ndarray]) -> tuple[float, float]:
    every = np.concatenate(values)
    low, high = every[np.isfinite(every)].min(), every[np.isfinite(every)].max()
    margin = (high - low) / 20 or 1.0
    return low - margin, high + margin


def _dashes(style: tuple[str, str]) -> Any:
    return (0, tuple(map(float, style[1].split()))) if style[1] else "solid"


def _legend(line: Series) -> str | None:
    return _label(line.name, LEVEL_LETTERS) if line.name else None


def _label(text: str, letters: int = TITLE_LETTERS) -> str:
    return plain(fitted_to(text, letters))
