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
    return text if len(text) <= most else text[: most - 3] + "..."


def quoted(value: object) -> str:
    return repr(shortened(value) if isinstance(value, str) else value)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def listed(values: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(map(quoted, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
