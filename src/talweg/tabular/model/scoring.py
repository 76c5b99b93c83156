"""The scores of a table's rows. Many rows are joined and coded first, as they are for a fit."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from talweg.blocks.threads import mapped_ahead
from talweg.glm.predict import linear_scores
from talweg.io.table import Batch
from talweg.tabular.features.coding import MIN_CODED_ROWS, Coder
from talweg.tabular.features.encoding import Encoding, Unseen
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.terms import Categories
from talweg.tabular.store.joining import Joiner

#: Scores that are worked out together, which bounds the rows of a batch where there are many classes.
MAX_SCORES = 2**21


def scored_batches(
    encoding: Encoding, coef: np.ndarray, intercept: np.ndarray, batches: Iterable[Batch], unseen: Unseen
) -> Iterator[tuple[Batch, np.ndarray]]:
    """Score rows on several threads.

    Parameters
    ----------
    encoding : Encoding
    coef, intercept : ndarray
        The model.
    batches : iterable of Batch
        As a table gives them.
    unseen : Counter
        As for `Encoding.encode`.

    Yields
    ------
    batch : Batch
        The same rows, in order.
    scores : ndarray of shape (rows, scores)
        Without any offset.
    """
    words = [term.name for term in encoding.columns if isinstance(term, Hashed) and term.unit == "words"]
    categories = [term.name for term in encoding.columns if isinstance(term, Categories | Hashed)]

    def joiner() -> Joiner:
        return Joiner(categories, words, memory=math.inf, threads=1)

    def score(run: list[Batch]) -> tuple[list[tuple[Batch, np.ndarray]], Unseen]:
        found: Unseen = Counter()
        if sum(map(len, run)) >= MIN_CODED_ROWS:
            own = joiner()
            batch, codes = own.join(run)
            if coder := Coder.if_worthwhile(encoding, own.dictionaries, len(batch)):
                return [(batch, linear_scores(coder.encode(batch, codes, found), coef, intercept))], found
        return [(batch, linear_scores(encoding.encode(batch, found), coef, intercept)) for batch in run], found

    for scored, found in mapped_ahead(score, joiner().runs(batches, MAX_SCORES // len(coef))):
        unseen.update(found)
        yield from scored
