"""The scores of a table's rows. Many rows are joined and coded first, as they are for a fit."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from talweg.blocks.threads import mapped_ahead, thread_count
from talweg.glm.predict import linear_scores
from talweg.io.table import Batch
from talweg.tabular.features.coding import MIN_CODED_ROWS, Coder
from talweg.tabular.features.encoding import Encoding, Unseen
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.terms import Categories
from talweg.tabular.store.joining import Joiner

#: Scores that are worked out together, which bounds the rows of a batch where there are many classes.
MAX_SCORES = 2**21

#: Some rows, with what encodes them and their codes, if they have any.
Part = tuple[Batch, Coder | None, dict[str, np.ndarray]]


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
    joiner = Joiner(categories, words, memory=math.inf, threads=thread_count(-1))

    def parts() -> Iterator[Part]:
        latest, rows = None, 0
        for run in joiner.runs(batches, MAX_SCORES // len(coef)):
            rows += sum(map(len, run))
            if rows >= MIN_CODED_ROWS:
                batch, codes = joiner.join(run)
                if coder := Coder.if_worthwhile(encoding, joiner.dictionaries, rows, latest):
                    latest = coder
                    yield batch, coder, codes
                    continue
            yield from ((batch, None, {}) for batch in run)

    def score(part: Part) -> tuple[Batch, np.ndarray, Unseen]:
        batch, coder, codes = part
        found: Unseen = Counter()
        X: Any = coder.encode(batch, codes, found) if coder else encoding.encode(batch, found)
        return batch, linear_scores(X, coef, intercept), found

    for batch, scores, found in mapped_ahead(score, parts()):
        unseen.update(found)
        yield batch, scores
