"""Small line charts as inline SVG, which need no library, script or font."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from talweg.wording import printable

#: In pixels. Two charts fit side by side on a page.
WIDTH, HEIGHT = 420, 290
#: The margins. Those at the left and the bottom hold the ticks' labels and the axes' names.
LEFT, RIGHT, TOP, BOTTOM = 66, 20, 10, 46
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
#: A longer line has about a point for each pixel, and is thinned.
MAX_POINTS = 300
#: From this many points on, dots run together.
MAX_DOTS = 40
#: An axis has at most this many steps between ticks, so that their labels do not touch.
MAX_STEPS = 6
#: The share of an axis's range that is added at each end, so that no point lies on the frame.
PADDING = 1 / 40
#: A range narrower than this share of its values is rounding error, and is widened.
MIN_RELATIVE_RANGE = 1e-9


class Series(NamedTuple):
    """Points to be joined. One without a name is left out of the legend."""

    name: str
    x: Any
    y: Any
    #: Its colour and its dashes.
    style: tuple[str, str] = STYLES[1]
    dots: bool = False
    #: The ends of a bar through each point.
    bars: tuple[Any, Any] | None = None


class Axis(NamedTuple):
    label: str
    log: bool = False
    #: Values that it spans besides the lines', so that charts can share a scale.
    covers: Sequence[float] = ()


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Series]


class Scale:
    """From values to pixels, with round ticks."""

    def __init__(self, axis: Axis, values: list[Any], start: float, stop: float) -> None:
        self.log, self.start, self.stop = axis.log, start, stop
        known = self._transformed(np.concatenate([axis.covers, *values]))
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
        if high - low <= MIN_RELATIVE_RANGE * abs(high):
            low, high = low - (abs(low) / 10 or 1.0), high + (abs(high) / 10 or 1.0)
        if self.log:
            low, high = math.floor(low), math.ceil(high)
        span = high - low
        unit = 10.0 ** math.floor(math.log10(span / MAX_STEPS))
        step = next(unit * k for k in (1, 2, 5, 10) if MAX_STEPS * unit * k >= span)
        if self.log:  # ticks only at whole powers of ten
            step = max(step, 1.0)
        self.low, self.high = low - PADDING * span, high + PADDING * span
        ticks = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
        self.ticks = 10.0**ticks if self.log else ticks

    def __call__(self, values: Any) -> np.ndarray:
        return self.start + (self._transformed(values) - self.low) / (self.high - self.low) * (self.stop - self.start)

    def label(self, tick: float) -> str:
        """The tick in the six or so characters that there is room for."""
        if self.log and not 1e-3 < tick < 1e5:
            return f"1e{round(math.log10(tick))}"
        thousands = not self.log and 1e4 <= max(-self.low, self.high) < 1e7
        return f"{tick / 1000:g}k" if thousands and tick else f"{tick + 0.0:g}"

    def _transformed(self, values: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.log10(np.asarray(values, float)) if self.log else np.asarray(values, float)


def to_svg(chart: Chart) -> str:
    """A figure with its caption and legend."""
    lines, base, edge = chart.lines, HEIGHT - BOTTOM, WIDTH - RIGHT
    across = Scale(chart.x, [line.x for line in lines], LEFT, edge)
    up = Scale(chart.y, [each for line in lines for each in (line.y, *(line.bars or ()))], base, TOP)
    parts = []  # the small offsets below set each label clear of its axis
    for tick, x in zip(across.ticks, across(across.ticks), strict=True):
        parts += [f'<path class="grid" d="M{x:.1f} {TOP}V{base}"/>', _text(x, base + 18, across.label(tick))]
    for tick, y in zip(up.ticks, up(up.ticks), strict=True):
        parts += [f'<path class="grid" d="M{LEFT} {y:.1f}H{edge}"/>', _text(LEFT - 5, y + 4, up.label(tick), "end")]
    parts += [
        f'<path class="axis" d="M{LEFT} {TOP}V{base}H{edge}"/>',
        _text((LEFT + edge) / 2, HEIGHT - 7, chart.x.label),
    ]
    parts.append(f'<g transform="rotate(-90)">{_text(-(TOP + base) / 2, 13, chart.y.label)}</g>')
    parts += [_marks(line, across, up) for line in lines]
    legend = "".join(
        f'<li><svg width="34" height="10">{_stroke("M0 5H34", line.style)}</svg> {escape(line.name)}</li>'
        for line in lines
        if line.name
    )
    title = escape(printable(chart.title))
    return (
        f'<figure><figcaption>{title}</figcaption><svg class="chart" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" '
        f'aria-label="{title}">{"".join(parts)}</svg><ul class="legend">{legend}</ul></figure>'
    )


def _marks(line: Series, across: Scale, up: Scale) -> str:
    """A point that is not finite, or on a log scale not positive, is left out."""
    x, y = across(line.x), up(line.y)
    shown = np.flatnonzero(np.isfinite(x + y))
    if len(shown) > MAX_POINTS:  # by position, so that the start of a log scale keeps its detail
        shown = shown[np.append(np.diff(np.floor(x[shown])) != 0, True)]
    marks = _stroke("M" + "L".join(f"{x[i]:.1f} {y[i]:.1f}" for i in shown), line.style) if len(shown) else ""
    if line.bars:
        low, high = map(up, line.bars)
        bars = "".join(f"M{x[i]:.1f} {low[i]:.1f}V{high[i]:.1f}" for i in shown if np.isfinite(low[i] + high[i]))
        marks += f'<path d="{bars}" stroke="{line.style[0]}"/>'
    dots = shown if line.dots or len(shown) == 1 else shown[:0]
    return marks + "".join(f'<circle cx="{x[i]:.1f}" cy="{y[i]:.1f}" r="3" fill="{line.style[0]}"/>' for i in dots)


def _stroke(path: str, style: tuple[str, str]) -> str:
    return (
        f'<path d="{path}" fill="none" stroke="{style[0]}" stroke-width="2" stroke-dasharray="{style[1] or "none"}"/>'
    )


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
