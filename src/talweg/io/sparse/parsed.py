"""What a parser makes of some lines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.io.sparse.entries import Entries


class Parsed(NamedTuple):
    #: By name, a number for each row. A row without a label has NaN.
    numbers: dict[str, np.ndarray]
    entries: Entries
    #: Each row's line, counted from 0.
    lines: np.ndarray
    #: How many lines there were, blank ones included.
    length: int
    #: Each row's tag, in the format that has them.
    tags: Callable[[], list[str]] | None = None
