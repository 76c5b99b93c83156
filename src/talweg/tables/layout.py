"""Facts and tables as lines for a terminal."""

import textwrap
from collections.abc import Iterable, Sequence

from talweg.wording import printable, shortened

WIDTH = 100


def figure(value: float, digits: int = 4) -> str:
    """To so many significant digits, with no exponent for a large number that is short enough without."""
    text = f"{value + 0.0:.{digits}g}"
    return f"{float(text):.0f}" if "e+" in text and abs(value) < 1e9 else text


def headed(facts: Iterable[tuple[str, str]]) -> list[str]:
    """Each text wrapped beside its heading."""
    wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent=" " * 12, break_long_words=False, break_on_hyphens=False)
    lines = []
    for heading, text in facts:
        wrapper.initial_indent = f"{heading:<12}"
        lines += wrapper.wrap(printable(text))
    return lines


def aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    """Rows of a name and then numbers."""
    cells = [[shortened(printable(cell), 24 if i else 60) for i, cell in enumerate(row)] for row in cells]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]
