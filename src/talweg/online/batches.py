"""Many rows at once: an array, a data frame or a list of dicts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from talweg.blocks.matrix import Csr, Matrix, as_matrix, check_finite
from talweg.errors import InputError
from talweg.incremental.arrays import as_rows, checked_matrix
from talweg.incremental.learner import OnlineLearner
from talweg.incremental.memory import check_room, has_room
from talweg.incremental.state import ROW_WEIGHT, SparseRows
from talweg.online.features import PRODUCT, FeatureIndex
from talweg.wording import counted, notes


class CheckedBatch(NamedTuple):
    """Rows that have passed every check."""

    X: Matrix
    #: By column. None for an array, whose columns are named by their positions.
    names: Sequence[Any] | None
    #: The names of an array's products, which come after its own columns.
    products: Sequence[Any] = ()

    def name_of(self, column: int) -> Any:
        """The name of the feature in a column."""
        if self.names is not None:
            return self.names[column]
        width = self.X.shape[1] - len(self.products)
        return column if column < width else self.products[column - width]


class BatchReader:
    """Turns batches into a learner's rows.

    Parameters
    ----------
    learner : OnlineLearner
        It is given room for each new feature.
    features : FeatureIndex
        The slots of the names.
    width : int or None
        How many columns the arrays so far had.
    """

    def __init__(self, learner: OnlineLearner, features: FeatureIndex, width: int | None) -> None:
        self.learner = learner
        self.features = features
        self.width = width
        #: The slot of each column of an array, or zero until it has been looked up.
        self._slots = np.zeros(0, np.uint32)

    def checked(self, X: Any) -> CheckedBatch:
        """An array, a data frame or a list of dicts as a matrix. Nothing changes until every row has passed."""
        if hasattr(X, "columns"):
            return self._frame(X)
        if isinstance(X, Sequence) and (not X or isinstance(X[0], Mapping)):
            return self._dicts(X)
        X = checked_matrix(X)
        width = X.shape[1]
        if self.width not in (None, width):
            raise InputError(
                f"X has {counted(width, 'column')}, and the earlier rows had {self.width:,}. "
                "For features that come and go, give dicts or a data frame"
            )
        pairs = self.features.pairs
        unknown = [j for j in chain(*pairs) if not (isinstance(j, int) and 0 <= j < width)]
        if unknown:
            raise InputError(f"interact names {unknown[0]!r}, and the columns of X are numbered 0 to {width - 1}")
        return CheckedBatch(_with_products(X, pairs) if pairs else X, None, [(PRODUCT, *pair) for pair in pairs])

    def check_fits(self, batch: CheckedBatch, classes: int, delay: int) -> None:
        """Raise `InputError` if learning from the batch would make the model too large."""
        X, learner = batch.X, self.learner
        waiting = min(delay, X.shape[0] + learner.waiting)
        if not has_room(learner, learner.slots + X.shape[1], classes, waiting):  # else there is no need to count
            columns = np.unique(X.indices).tolist() if isinstance(X, Csr) else range(X.shape[1])
            check_room(learner, self.features.slots_with(map(batch.name_of, columns)), classes, waiting)

    def rows(self, batch: CheckedBatch, responses: np.ndarray) -> Iterator[SparseRows]:
        """The batch in chunks. New features get slots, unless no row has weight."""
        X, names, products = batch
        width = X.shape[1] - len(products)
        if names is None and len(self._slots) != X.shape[1]:
            self.width = width
            self._slots = np.zeros(X.shape[1], np.uint32)
        known = self._slots if names is None else np.zeros(len(names), np.uint32)

        def slots(columns: np.ndarray) -> np.ndarray:
            found = known[columns]
            if found.all():
                return found
            new = list(dict.fromkeys(columns[found == 0].tolist()))
            known[new], _ = self.features.find(map(batch.name_of, new), add=bool(responses[:, ROW_WEIGHT].any()))
            self.learner.reserve(len(self.features.names))
            return known[columns]

        return as_rows(X, responses, slots)

    def _frame(self, frame: Any) -> CheckedBatch:
        names = list(frame.column_names if _is_arrow(frame) else frame.columns)
        pairs = self.features.pairs
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise InputError(f"X has more than one column named {repeated[0]!r}")
        unknown = [name for name in chain(*pairs) if name not in names]
        if unknown and not self.learner["steps"]:
            notes.warning("interact names %r, which is no column of X", unknown[0])
        if names and not pairs and all(map(_is_sparse, getattr(frame, "dtypes", [None]))):
            return CheckedBatch(_sparse_frame(frame), names)
        columns = [_column(frame[name]) for name in names]
        if pairs or not names or any(column.dtype == object for column in columns):
            rows = zip(*(column.tolist() for column in columns), strict=True)
            return self._dicts([dict(zip(names, row, strict=True)) for row in rows] or [{}] * len(frame))
        values = np.column_stack(columns).astype(float, copy=False)
        return CheckedBatch(checked_matrix(np.where(np.isnan(values), 0.0, values)), names)

    def _dicts(self, rows: Sequence[Any]) -> CheckedBatch:
        """As a sparse matrix whose rows keep their own order."""
        names: dict[Any, int] = {}
        ends = [0]
        columns: list[int] = []
        values: list[float] = []
        for i, row in enumerate(rows):
            try:
                found, numbers = self.features.entries(row)
            except InputError as error:
                raise InputError(f"row {i} (counting from 0): {error}") from None
            columns += (names.setdefault(name, len(names)) for name in found)
            values += numbers
            ends.append(len(values))
        X = Csr(np.array(values), np.array(columns, np.intp), np.array(ends), (len(rows), len(names)))
        return CheckedBatch(X, list(names))


def _is_arrow(value: Any) -> bool:
    return type(value).__module__.startswith("pyarrow")


def _is_sparse(dtype: Any) -> bool:
    """Whether it is a pandas type of numbers that leaves out zero or NaN, as River's counts of words have."""
    return type(dtype).__name__ == "SparseDtype" and dtype.kind in "biuf" and not abs(dtype.fill_value) > 0


def _sparse_frame(frame: Any) -> Matrix:
    from scipy.sparse import csc_array

    arrays = [column.array for _, column in frame.items()]
    values = np.concatenate([array.sp_values for array in arrays], dtype=float)
    rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
    ends = np.cumsum([0, *(array.npoints for array in arrays)])
    return checked_matrix(csc_array((np.where(np.isnan(values), 0.0, values), rows, ends), frame.shape))


def _column(column: Any) -> np.ndarray:
    """Numbers, or else objects. A column of categories is text, even where they are numbered."""
    if _is_arrow(column):
        if hasattr(column.type, "index_type"):
            return np.array([None if cell is None else str(cell) for cell in column.to_pylist()], object)
        values = column.to_numpy(zero_copy_only=False)
        return values if values.dtype.kind in "biuf" else np.array(column.to_pylist(), object)
    if getattr(column.dtype, "name", "") == "category":
        return np.array([*map(str, column.cat.categories), None], object)[column.cat.codes]
    values = np.asarray(column)
    return values if values.dtype.kind in "biuf" else np.array(column.to_list(), object)


def _with_products(X: Matrix, pairs: Sequence[tuple[int, int]]) -> Matrix:
    """X with a column more for the product of each pair."""
    from scipy.sparse import csr_array, hstack

    rows = csr_array((X.data, X.indices, X.indptr), X.shape) if isinstance(X, Csr) else csr_array(X)
    left, right = (rows[:, list(side)].astype(float) for side in zip(*pairs, strict=True))
    whole = as_matrix(hstack([rows, left * right], "csr").sorted_indices())
    check_finite(whole)
    return whole
