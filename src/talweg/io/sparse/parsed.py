"""What a parser makes of some lines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from talweg.io.sparse.entries import Entries


class ParsedChunk(NamedTuple):
    """The rows in a chunk of sparse text.

    Parameters
    ----------
    numbers : dict of ndarray
        By the name of the column, a number for each row. A row without a label has NaN.
    entries : Entries
        The features.
    lines : ndarray of int
        Each row's line, counted from 0.
    line_count : int
        How many lines there were, blank ones included.
    tags : callable, optional
        Decodes each row's tag, in the format that has them.
    """

    numbers: dict[str, np.ndarray]
    entries: Entries
    lines: np.ndarray
    line_count: int
    tags: Callable[[], pa.Array] | None = None
