"""Counts, lists and users' own text, as they appear in messages."""

import logging
from collections.abc import Sequence

#: Something that the user should know about the data, at level WARNING.
notes = logging.getLogger("talweg.notes")
#: What long work is doing now, at level INFO.
progress = logging.getLogger("talweg.progress")


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that a terminal shows them and obeys none."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shortened(text: str, most: int = 60) -> str:
    """Cut a text that is too long for a message.

    Parameters
    ----------
    text : str
        The text.
    most : int, optional
        The greatest length, with the three dots that mark a cut. The default leaves room on a line for a sentence.

    Returns
    -------
    str
    """
    return text if len(text) <= most else text[: most - 3] + "..."


def quoted(value: object) -> str:
    """The value as Python writes it, with a long text shortened."""
    return repr(shortened(value) if isinstance(value, str) else value)


def counted(number: int, one: str, many: str = "") -> str:
    """Write a count with its noun, as in "1 row" or "1,200 rows".

    Parameters
    ----------
    number : int
        The count.
    one : str
        The singular.
    many : str, optional
        The plural, if it is not the singular with an s.

    Returns
    -------
    str
    """
    plural = many or f"{one}s"
    return f"{number:,} {one if number == 1 else plural}"


def listed(values: Sequence[object], most: int = 12) -> str:
    """Write some values, quoted and with commas between.

    Parameters
    ----------
    values : sequence
        The values.
    most : int, optional
        How many to show. The rest are counted. The default fills a line or two.

    Returns
    -------
    str
    """
    shown = ", ".join(map(quoted, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def category_label(name: str, level: str) -> str:
    """Name the indicator of one category, as every kind of model does.

    Parameters
    ----------
    name : str
        The column.
    level : str
        The category. The empty one stands for a missing cell.

    Returns
    -------
    str
    """
    return f"{name}={level}" if level else f"{name} is missing"


def product_label(left: str, right: str) -> str:
    """Name the product of two features, as every kind of model does.

    Parameters
    ----------
    left, right : str
        The names of the factors.

    Returns
    -------
    str
    """
    return f"{left} × {right}"
