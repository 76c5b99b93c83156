"""Small charts as inline SVG, which need no library, script or font."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from talweg.reports.charts import (
    DATA_COLOUR,
    DATA_HEIGHT,
    GUIDE,
    HEAT_COLOURS,
    NO_ROWS_COLOUR,
    AnyChart,
    Axis,
    Chart,
    HeatMap,
    LevelChart,
    Series,
    fitted_to,
    spaced,
    spanned,
)
from talweg.wording import printable, shortened

#: In pixels. Two charts fit side by side on a page.
WIDTH, HEIGHT = 420, 290
#: The margins. Those at the left and the bottom hold the ticks' labels and the axes' names.
LEFT, RIGHT, TOP, BOTTOM = 66, 20, 10, 46
#: The width of an average letter, and the height of a line of text, with and without space to spare.
LETTER, LINE, TIGHT_LINE = 7.6, 18, 13
#: The letters in the name of a level, of a heat map's row or column, of an axis, and of a line in a legend.
LEVEL_LETTERS, CELL_LETTERS, AXIS_LETTERS, KEY_LETTERS = 22, 15, 32, 44
#: The width of the bars of data beside levels, and the height of a heat map's grid.
SHARES_WIDTH, GRID_HEIGHT = 44, 220
#: The colours on each side of zero in a heat map, which are more than the eye tells apart.
SHADES = 24
#: Its cells are placed to one part in so many, which is finer than a pixel and short to write.
GRID_UNITS = 999
#: A longer line has about a point for each pixel, and is thinned.
MAX_POINTS = 300
#: An axis has at most this many steps between ticks, so that their labels do not touch.
MAX_STEPS = 6
#: The share of an axis's range that is added at each end, so that no point lies on the frame.
PADDING = 1 / 40
#: A range narrower than this share of its values is rounding error, and is widened.
MIN_RELATIVE_RANGE = 1e-9


class Scale:
    """From values to pixels, with round ticks."""

    def __init__(self, axis: Axis, values: list[Any], start: float, stop: float, steps: int = MAX_STEPS) -> None:
        self.log, self.start, self.stop = axis.log, start, stop
        known = self._transformed(np.concatenate([axis.covers, *values]))
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
        if high - low <= MIN_RELATIVE_RANGE * abs(high):
            low, high = low - (abs(low) / 10 or 1.0), high + (abs(high) / 10 or 1.0)
        if self.log:
            low, high = math.floor(low), math.ceil(high)
        span = high - low
        unit = 10.0 ** math.floor(math.log10(span / steps))
        step = next(unit * k for k in (1, 2, 5, 10) if steps * unit * k >= span)
        if self.log:  # ticks only at whole powers of ten
            step = max(step, 1.0)
        self.low, self.high = low - PADDING * span, high + PADDING * span
        ticks = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
        self.ticks = 10.0**ticks if self.log else ticks
        #: Large numbers that lie close together need more than the usual six.
        self.digits = max(6, math.ceil(math.log10(max(-low, high) / step)) + 1) if step < max(-low, high) else 6
        self.names = axis.names
        if self.names:
            room = len(self.names) * LETTER * (max(map(len, self.names)) + 1) / abs(stop - start)
            self.ticks = np.arange(0, len(self.names), math.ceil(room), dtype=float)

    def __call__(self, values: Any) -> np.ndarray:
        return self.start + (self._transformed(values) - self.low) / (self.high - self.low) * (self.stop - self.start)

    def clipped(self, values: Any) -> np.ndarray:
        """Pixels, with any that lie outside the frame moved onto it."""
        return self(values).clip(min(self.start, self.stop), max(self.start, self.stop))

    def label(self, tick: float) -> str:
        """The tick in the six or so characters that there is room for."""
        if self.names:
            return self.names[int(tick)]
        if self.log and not 1e-3 < tick < 1e5:
            return f"1e{round(math.log10(tick))}"
        thousands = not self.log and 1e4 <= max(-self.low, self.high) < 1e7
        return f"{tick / 1000:.10g}k" if thousands and tick else f"{tick + 0.0:.{self.digits}g}"

    def _transformed(self, values: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.log10(np.asarray(values, float)) if self.log else np.asarray(values, float)


@np.errstate(all="ignore")  # a point that is not finite is left out
def to_svg(chart: AnyChart) -> str:
    """A figure with its caption, legend and note."""
    if isinstance(chart, HeatMap):
        (parts, height), legend = _heat_map(chart), _colour_scale(chart)
    else:
        parts, height = _lines(chart) if isinstance(chart, Chart) else _levels(chart)
        legend = "".join(_key(line) for line in chart.lines if line.name)
    title = escape(printable(chart.title))
    note = f'<p class="note">{escape(printable(chart.note))}</p>' if chart.note else ""
    return (
        f'<figure><figcaption>{title}</figcaption><svg class="chart" viewBox="0 0 {WIDTH} {height:.0f}" role="img" '
        f'aria-label="{title}">{"".join(parts)}</svg><ul class="legend">{legend}</ul>{note}</figure>'
    )


def _lines(chart: Chart) -> tuple[list[str], float]:
    lines, base, edge = chart.lines, HEIGHT - BOTTOM, WIDTH - RIGHT
    across = Scale(chart.x, [*(line.x for line in lines), *(chart.histogram or ())[:1]], LEFT, edge)
    up = Scale(chart.y, spanned(lines, [line.y for line in lines]), base, TOP)
    parts = list(_bottom_axis(chart.x, across, base))  # the small offsets below set each label clear of its axis
    for tick, y in zip(up.ticks, up(up.ticks), strict=True):
        parts += [f'<path class="grid" d="M{LEFT} {y:.1f}H{edge}"/>', _text(LEFT - 5, y + 4, up.label(tick), "end")]
    if chart.histogram:
        edges, heights = across.clipped(chart.histogram[0]), np.nan_to_num(chart.histogram[1])
        tops = base - DATA_HEIGHT * (base - TOP) * heights / (heights.max() or 1.0)
        steps = "".join(f"V{top:.1f}H{x:.1f}" for top, x in zip(tops, edges[1:], strict=True))
        parts.append(f'<path d="M{edges[0]:.1f} {base}{steps}V{base}" fill="{DATA_COLOUR}"/>')
    parts += [f'<path class="axis" d="M{LEFT} {TOP}V{base}H{edge}"/>', _upright(13, (TOP + base) / 2, chart.y.label)]
    return parts + [_band(line, across, up) for line in lines] + [_marks(line, across, up) for line in lines], HEIGHT


def _bottom_axis(axis: Axis, across: Scale, base: float) -> Iterator[str]:
    taken = -math.inf
    for tick, x in zip(across.ticks, across(across.ticks), strict=True):
        yield f'<path class="grid" d="M{x:.1f} {TOP}V{base}"/>'
        label = across.label(tick)
        half = LETTER * len(label) / 2
        if taken < x - half and x + half < WIDTH + LETTER:  # a long label may leave no room for the next
            taken = x + half
            yield _text(x, base + LINE, label)
    middle = min((across.start + across.stop) / 2, WIDTH - LETTER * AXIS_LETTERS / 2)
    yield _text(middle, base + BOTTOM - 7, axis.label, letters=AXIS_LETTERS)


def _levels(chart: LevelChart) -> tuple[list[str], float]:
    lines, neutral = chart.lines, [] if chart.neutral is None else [chart.neutral]
    known = np.nan_to_num(chart.shares)
    left, right = _room_for(chart.levels, LEVEL_LETTERS), WIDTH - (SHARES_WIDTH + 8 if known.any() else RIGHT)
    row = max(LINE, 5 * len(lines) + 3)
    base = TOP + row * len(chart.levels)
    across = Scale(chart.x, spanned(lines, [neutral, *(line.x for line in lines)]), left, right, steps=MAX_STEPS - 1)
    middles = TOP + row * (np.arange(len(chart.levels)) + 0.5)
    parts = [*_bottom_axis(chart.x, across, base), f'<path class="axis" d="M{left:.1f} {TOP}V{base}H{right}"/>']
    parts += [_stroke(f"M{x:.1f} {TOP}V{base}", GUIDE) for x in across(neutral)]
    for name, y, share in zip(chart.levels, middles, known, strict=True):
        parts.append(_text(left - 5, y + 4, name, "end", LEVEL_LETTERS))
        if share:
            width = max(SHARES_WIDTH * share / known.max(), 1.0)
            bar = f'x="{right + 8}" y="{y - 6:.1f}" width="{width:.1f}" height="12" fill="{DATA_COLOUR}"'
            parts.append(f"<rect {bar}><title>{share:.2%}</title></rect>")
    if known.any():
        parts.append(_text(WIDTH, base + BOTTOM - 7, "data", "end"))
    for place, line in enumerate(lines):
        x, y = across(line.x), middles + 5 * (place - (len(lines) - 1) / 2)
        low, high = map(across.clipped, line.bars or (line.x, line.x))
        bars = "".join(f"M{low[i]:.1f} {y[i]:.1f}H{high[i]:.1f}" for i in np.flatnonzero(high > low))
        parts.append(f'<path d="{bars}" stroke="{line.style[0]}"/>')
        parts += [_dot(x[i], y[i], line) for i in np.flatnonzero(np.isfinite(x))]
    return parts, base + BOTTOM


def _heat_map(chart: HeatMap) -> tuple[list[str], float]:
    left, base = LINE + _room_for(chart.y.names, CELL_LETTERS), TOP + GRID_HEIGHT
    width = WIDTH - RIGHT - left
    down, across = (np.rint(GRID_UNITS * each).astype(int).tolist() for each in chart.edges)
    shades = np.nan_to_num(np.rint(SHADES * (chart.values / chart.limit).clip(-1, 1)), nan=math.inf)
    cells = ""
    for shade in np.unique(shades):  # one path for each colour keeps a fine grid small
        places = np.argwhere(shades == shade).tolist()
        squares = "".join(f"M{across[j]} {down[i]}H{across[j + 1]}V{down[i + 1]}H{across[j]}" for i, j in places)
        cells += f'<path d="{squares}" fill="{_heat(shade / SHADES)}"/>'
    placed = f"translate({left:.1f} {base}) scale({width / GRID_UNITS:.4f} {-GRID_HEIGHT / GRID_UNITS:.4f})"
    parts = [f'<g shape-rendering="crispEdges" transform="{placed}">{cells}</g>']
    parts.append(f'<path class="axis" d="M{left:.1f} {TOP}V{base}H{WIDTH - RIGHT}V{TOP}Z"/>')
    for i, middle in spaced(chart.edges[0], int(GRID_HEIGHT / TIGHT_LINE)):
        parts.append(_text(left - 5, base - middle * GRID_HEIGHT + 4, chart.y.names[i], "end", CELL_LETTERS))
    for j, middle in spaced(chart.edges[1], int(width / TIGHT_LINE)):
        parts.append(_upright(left + middle * width + 4, base + 5, chart.x.names[j], "end", CELL_LETTERS))
    bottom = base + _room_for(chart.x.names, CELL_LETTERS) + LINE
    parts.append(_upright(13, (TOP + base) / 2, chart.y.label))
    parts.append(_text((left + WIDTH - RIGHT) / 2, bottom - 5, chart.x.label, letters=AXIS_LETTERS))
    return parts, bottom


def _heat(share: float) -> str:
    """The colour of a value from −1 to 1. A cell without rows is infinite."""
    if math.isinf(share):
        return NO_ROWS_COLOUR
    channels = np.array([list(bytes.fromhex(colour[1:])) for colour in HEAT_COLOURS]).T
    return "#" + bytes(round(np.interp(share, [-1, 0, 1], channel)) for channel in channels).hex()


def _colour_scale(chart: HeatMap) -> str:
    keys = [
        *zip(HEAT_COLOURS, chart.ticks, strict=True),
        *([(NO_ROWS_COLOUR, "no rows")] * bool(np.isnan(chart.values).any())),
    ]
    swatch = '<li><svg width="14" height="12"><rect width="14" height="12" fill="{}" stroke="#555"/></svg> {}</li>'
    return f"<li>{escape(printable(chart.label))}:</li>" + "".join(swatch.format(*key) for key in keys)


def _key(line: Series) -> str:
    mark = _stroke("M0 5H34", line.style) if line.joined else _dot(17, 5, line)
    return f'<li><svg width="34" height="10">{mark}</svg> {escape(fitted_to(line.name, KEY_LETTERS))}</li>'


def _band(line: Series, across: Scale, up: Scale) -> str:
    if not line.band:
        return ""
    x, (low, high) = across(line.x), map(up.clipped, line.band)
    shown = np.flatnonzero(np.isfinite(x + low + high))
    outline = [*(f"{x[i]:.1f} {low[i]:.1f}" for i in shown), *(f"{x[i]:.1f} {high[i]:.1f}" for i in shown[::-1])]
    return f'<path d="M{"L".join(outline)}" fill="{line.style[0]}" fill-opacity="0.2"/>' if outline else ""


def _marks(line: Series, across: Scale, up: Scale) -> str:
    """A point that is not finite, or on a log scale not positive, is left out."""
    x, y = across(line.x), up(line.y)
    shown = np.flatnonzero(np.isfinite(x + y))
    if len(shown) > MAX_POINTS:  # by position, so that the start of a log scale keeps its detail
        shown = shown[np.append(np.diff(np.floor(x[shown])) != 0, True)]
    path = "M" + "L".join(f"{x[i]:.1f} {y[i]:.1f}" for i in shown)
    marks = _stroke(path, line.style) if len(shown) and line.joined else ""
    if line.bars:
        low, high = map(up.clipped, line.bars)
        bars = "".join(f"M{x[i]:.1f} {low[i]:.1f}V{high[i]:.1f}" for i in shown if np.isfinite(low[i] + high[i]))
        marks += f'<path d="{bars}" stroke="{line.style[0]}"/>'
    dots = shown if line.dots or len(shown) == 1 else shown[:0]
    return marks + "".join(_dot(x[i], y[i], line) for i in dots)


def _dot(x: float, y: float, line: Series) -> str:
    """That of a dashed series is hollow, so that it is not told by its colour alone."""
    colour, dashes = line.style
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{"#fff" if dashes else colour}" stroke="{colour}"/>'


def _stroke(path: str, style: tuple[str, str]) -> str:
    return (
        f'<path d="{path}" fill="none" stroke="{style[0]}" stroke-width="2" stroke-dasharray="{style[1] or "none"}"/>'
    )


def _room_for(names: Sequence[str], letters: int) -> float:
    """The pixels that the longest takes, with a gap."""
    return 10 + LETTER * max(
        (next((n for n in range(3, letters) if fitted_to(name, n) == name), letters) for name in names), default=0
    )


def _upright(x: float, y: float, text: str, anchor: str = "middle", letters: int = AXIS_LETTERS) -> str:
    return f'<g transform="rotate(-90)">{_text(-y, x, text, anchor, letters)}</g>'


def _text(x: float, y: float, text: str, anchor: str = "middle", letters: int = AXIS_LETTERS) -> str:
    """A text that had to be cut shows more of itself under the pointer."""
    shown = fitted_to(text, letters)
    whole = "" if shown == printable(text) else f"<title>{escape(printable(shortened(text, 200)))}</title>"
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(shown)}{whole}</text>'
