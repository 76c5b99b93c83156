"""Facts and tables as lines for a terminal."""

import textwrap
from collections.abc import Sequence

from talweg.wording import printable, shortened

WIDTH = 100


def figure(value: float, digits: int = 4) -> str:
    """To so many significant digits, with no exponent for a large number that is short enough without."""
    text = f"{value + 0.0:,.{digits}g}"
    return f"{float(text):,.0f}" if "e+" in text and abs(value) < 1e9 else text


def wrapped(text: str, heading: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, heading, " " * len(heading), break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(printable(text))


def headed(facts: Sequence[tuple[str, str]]) -> list[str]:
    """Each text wrapped beside its heading."""
    width = max(12, *(len(heading) + 2 for heading, _ in facts))
    return [line for heading, text in facts for line in wrapped(text, heading.ljust(width))]


def aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    """Rows of a name and then numbers."""
    cells = [[shortened(printable(cell), 24 if i else 60) for i, cell in enumerate(row)] for row in cells]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]
