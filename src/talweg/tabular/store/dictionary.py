"""The distinct values of one column, numbered as they first occur."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.blocks.coded import code_type
from talweg.io.arrays import TEXT, coded, from_numpy, in_order_of_use, is_coded, mostly_repeats, to_numpy
from talweg.io.cells import Cells, NotANumber
from talweg.io.table import Batch

#: Numbers with more values than two bytes can code are about as small, and quicker, as they are.
MAX_NUMBERS = 2**16
#: Each batch looks through the whole dictionary once, which must not outweigh its own rows.
MAX_CATEGORIES = 2**20
#: A column is given up sooner, at half as many values, if nearly every cell so far has brought a new one.
MAX_NEW_SHARE = 0.9
#: Values in one batch of them, so that whoever needs only so many can stop early.
BATCH_VALUES = 2**15
#: Cells that are tried as numbers, to tell a quantity from a category with many levels.
TRIAL_CELLS = 256


class Dictionary:
    """Codes a column for as long as its values keep one type and stay few.

    Parameters
    ----------
    first : Cells
        The column's first cells.
    as_categories : bool
        Whether they are categories even if they look like numbers.
    max_bytes : float
        The most that the values may take.
    """

    def __init__(self, first: Cells, as_categories: bool, max_bytes: float) -> None:
        self.name = first.name
        self.kind = _value_type(first.array)
        #: Whether the source's own type says that these are categories.
        self.declared = first.typed_as_categories
        self.values = pa.nulls(0, self.kind)
        self.max_bytes = max_bytes
        #: Whether every cell so far has been coded.
        self.complete = _can_be_hashed(self.kind)
        self.max_values = MAX_CATEGORIES
        if self.complete and not (as_categories or self.declared) and _starts_with_numbers(first):
            self.max_values = MAX_NUMBERS
            self.complete = first.is_coded or mostly_repeats(first.array)
        self._cells_seen = 0
        #: For each run of new values, the first cell that has each, in a batch without columns.
        self._places: list[Batch] = []

    def encode(self, arrays: Sequence[pa.Array], batch: Batch) -> np.ndarray | None:
        """The codes of the arrays' cells, which are the rows of `batch`. None once the column has been given up."""
        self.complete &= all(_value_type(each) == self.kind and _is_declared(each) == self.declared for each in arrays)
        if not self.complete:
            return None
        parts = [_canonical(each) for each in arrays]
        known = len(self.values)
        renumbered, values = in_order_of_use(pa.concat_arrays([self.values, *(own for _, own in parts)]))
        self._cells_seen += len(batch)
        never_repeats = len(values) > max(MAX_CATEGORIES // 2, MAX_NEW_SHARE * self._cells_seen)
        if never_repeats or len(values) > self.max_values or values.nbytes > self.max_bytes:
            self.complete = False
            return None
        starts = accumulate((len(own) for _, own in parts), initial=known)
        new_codes = from_numpy(renumbered.astype(code_type(len(values))))
        pieces = [
            pc.take(new_codes[start:], from_numpy(positions), boundscheck=False)
            for start, (positions, _) in zip(starts, parts, strict=False)
        ]
        codes = to_numpy(pa.concat_arrays(pieces))
        if len(values) > known:  # a new code is above all before it
            first = np.maximum.accumulate(codes).searchsorted(np.arange(known, len(values), dtype=codes.dtype))
            self._places.append(replace(batch, records=pa.RecordBatch.from_pydict({}), rows=batch.rows[first]))
            self.values = values
        return codes

    def cells(self, codes: np.ndarray) -> pa.Array:
        """The column that some codes stand for."""
        if self.declared:
            return pa.DictionaryArray.from_arrays(from_numpy(codes.astype(np.int32)), self.values, safe=False)
        return coded(codes, self.values)

    def batches(self) -> Iterator[Batch]:
        """Each value once, in the order of the codes, and at the place of the first cell that has it."""
        code = 0
        for places in self._places:
            for start in range(0, len(places), BATCH_VALUES):
                rows = places.rows[start : start + BATCH_VALUES]
                values = self.values[code : code + len(rows)]
                if self.declared:
                    values = pa.DictionaryArray.from_arrays(from_numpy(np.arange(len(rows))), values)
                yield replace(places, records=pa.RecordBatch.from_arrays([values], [self.name]), rows=rows)
                code += len(rows)


def _value_type(array: pa.Array) -> pa.DataType:
    return array.type.value_type if pa.types.is_dictionary(array.type) else array.type


def _is_declared(array: pa.Array) -> bool:
    return pa.types.is_dictionary(array.type) and not is_coded(array.type)


def _can_be_hashed(kind: pa.DataType) -> bool:
    plain = kind in (TEXT, pa.string(), pa.float32(), pa.float64())
    return plain or pa.types.is_integer(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _starts_with_numbers(cells: Cells) -> bool:
    try:
        replace(cells, array=cells.array[:TRIAL_CELLS]).numbers()
    except NotANumber:
        return False
    return True


def _canonical(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """A reader's codes are already in order of use."""
    return (to_numpy(array.indices), array.dictionary) if is_coded(array.type) else in_order_of_use(array)
