"""Each term's part of each row's score."""

from collections import Counter

import numpy as np

from talweg.io.table import Batch
from talweg.tabular.model.fitted import INTERCEPT, FittedTable
from talweg.tabular.model.term_fits import by_importance

#: The name of the offset column's part.
OFFSET = "(offset)"
#: Parts that are worked out together, which bounds the rows encoded at once.
MAX_PARTS = 2**21


class Explainer:
    """Divides a model's scores among its intercept, its terms in order of importance, and any offset.

    Each term is measured from its mean over the training rows, and the intercept takes up those means.
    """

    def __init__(self, model: FittedTable) -> None:
        self.model = model
        order = [name for name, _ in by_importance(model.fits)]
        places = {name: place for place, name in enumerate(model.fits)}
        self._order = [places[name] for name in order]
        self._means = np.array([fit.mean for fit in model.fits.values()])
        self._term_of = np.repeat(np.arange(len(places)), np.diff(model.encoding.starts))
        offset = [_unlike(OFFSET, places)] if model.target.roles.offset else []
        self.names = [_unlike(INTERCEPT, places), *order, *offset]
        #: The rows to give `parts` at a time.
        self.most_rows = max(1, MAX_PARTS // (len(self.names) * len(model.coef)))

    def parts(self, batch: Batch) -> np.ndarray:
        """Of shape (names, rows, scores). They sum to the rows' scores."""
        model = self.model
        found = np.empty((len(self.names), len(batch), len(model.coef)))
        found[0] = model.intercept + self._means.sum(axis=0)
        found[1 : len(self._order) + 1] = (self._uncentred(batch) - self._means[:, None])[self._order]
        if model.target.roles.offset:
            found[-1] = model.target.roles.offsets(batch)[:, None]
        return found

    def _uncentred(self, batch: Batch) -> np.ndarray:
        encoding, coef, rows = self.model.encoding, self.model.coef, len(batch)
        X = encoding.encode(batch, Counter())
        if isinstance(X, np.ndarray):
            return np.array([X[:, span] @ coef[:, span].T for span in encoding.spans])
        terms = len(self._means)
        cells = self._term_of[X.indices] * rows + np.repeat(np.arange(rows), np.diff(X.indptr))
        sums = [np.bincount(cells, X.data * each[X.indices], terms * rows) for each in coef]
        return np.stack(sums, axis=1).reshape(terms, rows, len(coef))


def _unlike(name: str, taken: dict[str, int]) -> str:
    """A column can have any name."""
    while name in taken:
        name += "'"
    return name
