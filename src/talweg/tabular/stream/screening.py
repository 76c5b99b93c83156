"""Finding the rows of a batch that a model cannot take."""

import numpy as np

from talweg.errors import InputError
from talweg.io.cells import Cells, NotANumber
from talweg.io.table import Batch
from talweg.tabular.stream.columns import CHECKED_CELLS, MAX_NUMBER_SHARE, MIN_NUMBERS
from talweg.tabular.stream.model import PreparedBatch, StreamModel
from talweg.tabular.stream.plan import is_formatted_number
from talweg.wording import quoted

#: By the number of a row in its source, what is wrong with it.
Faults = dict[int, InputError]


def valid_prefix(model: StreamModel, batch: Batch) -> tuple[PreparedBatch | None, InputError | None]:
    """The rows up to the first bad one, which bisection finds, and what is wrong with that one."""
    try:
        return model.prepare(batch), None
    except InputError as error:
        first_error = error
    valid = None
    good, bad = 0, len(batch)  # the lengths of a prefix that is known to be valid, and of one that is known not to be
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            valid = model.prepare(batch.between(0, middle))
            good = middle
        except InputError as error:
            first_error = error
            bad = middle
    return valid, first_error


def bad_rows(model: StreamModel, batch: Batch) -> Faults:
    """The rows that are bad, given the good ones above them, up to any error that is not about one row.

    It tries a window of rows, which grows after a success and shrinks after a failure, so the cost is linear.
    """
    faults: Faults = {}
    above = None
    start, size = 0, len(batch)
    while start < len(batch):
        window = batch.between(start, min(start + size, len(batch)))
        try:
            above = model.prepare(window, after=above)
        except InputError as error:
            if len(window) > 1:
                size = _shorter(window, error)
                continue
            if not error.line:
                break
            faults[int(window.rows[0])] = error
        start += len(window)
        size = 2 * max(size, start // (len(faults) + 1))  # twice the usual distance between bad rows, at least
    return faults


def _shorter(window: Batch, error: InputError) -> int:
    """How many rows to try next. An error that names the last row may be about any of them."""
    named = int(window.rows.searchsorted(error.line)) if error.line else len(window)
    return max(named, 1) if named < len(window) - 1 else len(window) // 2


def stray_words(cells: Cells) -> Faults:
    """Among the first cells of a column that holds mostly numbers, those that must not decide what it holds."""
    if cells.typed_as_numbers or cells.typed_as_categories:
        return {}
    present = np.flatnonzero(~cells.missing())[:CHECKED_CELLS].tolist()
    texts = cells.text()
    words = [i for i in present if not is_formatted_number(texts[i].as_py())]
    numbers = len(present) - len(words)
    if numbers < MIN_NUMBERS or numbers <= MAX_NUMBER_SHARE * len(present):
        return {}
    problem = " is not a number, as most of the column's cells are"
    return {int(cells.rows[i]): cells.error(i, quoted(texts[i].as_py()) + problem, kind=NotANumber) for i in words}
