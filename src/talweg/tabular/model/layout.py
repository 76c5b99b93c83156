"""Facts and tables as lines for a terminal."""

import textwrap
from collections.abc import Sequence

from talweg.wording import printable, shortened

#: Characters in a line, which most terminals can show.
WIDTH = 100
#: Headings take at least this many characters, so that the texts of most summaries start in the same column.
MIN_HEADING_WIDTH = 12
#: A table's cells are cut to these lengths, so that one long name does not push the numbers off the screen.
MAX_NAME_WIDTH, MAX_NUMBER_WIDTH = 60, 24
#: The significant digits that tell any two numbers apart.
MAX_DIGITS = 17
#: From here on, a number is shorter with an exponent.
MIN_WITH_EXPONENT = 1e9


def figure(value: float, digits: int = 4) -> str:
    """To so many significant digits, with no exponent for a large number that is short enough without."""
    text = f"{value + 0.0:,.{digits}g}"  # adding zero turns −0 into 0
    return f"{float(text):,.0f}" if "e+" in text and abs(value) < MIN_WITH_EXPONENT else text


def figures(values: Sequence[float], digits: int = 4) -> list[str]:
    """As `figure`, with more digits if it takes more to tell the values apart."""
    attempts = ([figure(value, n) for value in values] for n in range(digits, MAX_DIGITS))
    distinct = len(set(values))
    return next((each for each in attempts if len(set(each)) == distinct), [repr(value) for value in values])


def wrapped(text: str, heading: str = "") -> list[str]:
    """The text in lines, after the heading and indented by its length."""
    wrapper = textwrap.TextWrapper(
        WIDTH,
        initial_indent=heading,
        subsequent_indent=" " * len(heading),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapper.wrap(printable(text))


def headed(facts: Sequence[tuple[str, str]]) -> list[str]:
    """Each text wrapped beside its heading."""
    width = max(MIN_HEADING_WIDTH, *(len(heading) + 2 for heading, _ in facts))
    return [line for heading, text in facts for line in wrapped(text, heading.ljust(width))]


def aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    """Rows of a name and then numbers."""
    cells = [
        [shortened(printable(cell), MAX_NUMBER_WIDTH if i else MAX_NAME_WIDTH) for i, cell in enumerate(row)]
        for row in cells
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]
