"""Rows as a coded matrix. A term is encoded once for each distinct value, and the codes are used as they are."""

from collections.abc import Mapping
from itertools import islice
from typing import cast

import numpy as np

from talweg.blocks.coded import CodedMatrix, basis_of, coded_matrix, coding_of
from talweg.blocks.matrix import Csr, stacked
from talweg.io.sparse.entries import Entries, side_by_side
from talweg.io.table import Batch
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.encoding import Encoding, Unseen
from talweg.tabular.features.terms import Encoded, Numbers, Term, as_entries
from talweg.tabular.store.dictionary import Dictionary

#: With fewer rows, writing out every entry takes no time and no memory worth saving.
MIN_CODED_ROWS = 50_000
#: A pass over a block reads each basis once, so a number keeps its codes only with this many rows for each value.
ROWS_PER_NUMBER = 16


class Coder:
    """Turns batches with coded columns into a `CodedMatrix`.

    Parameters
    ----------
    encoding : Encoding
    dictionaries : mapping
        For each column that is coded in every row, its values.
    earlier : Coder, optional
        One that was made before the same dictionaries last grew, whose work is not done again.
    """

    def __init__(self, encoding: Encoding, dictionaries: Mapping[str, Dictionary], earlier: "Coder | None") -> None:
        self.encoding = encoding
        self.starts = {term.name: start for term, start in zip(encoding.columns, encoding.starts, strict=False)}
        self.coded = [term.name for term in encoding.columns if term.name in dictionaries]
        #: Those with a value of a kind that training never saw.
        self.noted: set[str] = set(earlier.noted) if earlier else set()
        #: For each coded column, the features of each batch of its values.
        self._parts: dict[str, list[Csr]] = earlier._parts if earlier else {}
        bases = [self._basis(encoding[name], dictionaries[name]) for name in self.coded]
        self.uncoded = [term for term in encoding.columns if term.name not in dictionaries]
        numeric: list[int] = []
        for term in self.uncoded:
            features = np.arange(term.width) + self.starts[term.name]
            if isinstance(term, Numbers):
                numeric += features.tolist()
            elif isinstance(term, Bins) and term.width:  # the code 0 is no feature
                bases.append(basis_of(term.width + 1, np.arange(term.width) + 1, features))
        self.coding = coding_of(encoding.width, numeric, bases)

    @classmethod
    def if_worthwhile(
        cls, encoding: Encoding, dictionaries: Mapping[str, Dictionary], rows: int, earlier: "Coder | None" = None
    ) -> "Coder | None":
        """A coder for so many rows, unless they are few or none of their columns repeats."""
        chosen = {
            term.name: dictionaries[term.name]
            for term in encoding.columns
            if term.reads and term.name in dictionaries and dictionaries[term.name].complete
            if not isinstance(term, Numbers | Curve) or ROWS_PER_NUMBER * len(dictionaries[term.name].values) <= rows
        }
        return cls(encoding, chosen, earlier) if chosen and rows >= MIN_CODED_ROWS else None

    def _basis(self, term: Term, dictionary: Dictionary) -> Csr:
        parts = self._parts.setdefault(term.name, [])
        for values in islice(dictionary.batches(), len(parts), None):
            features, notes = term.encode(values)
            if any(notes.values()):
                self.noted.add(term.name)
            parts.append(self._placed([(self.starts[term.name], as_entries(features, len(values)))]))
        return cast(Csr, stacked(*parts))

    def encode(self, batch: Batch, codes: Mapping[str, np.ndarray], unseen: Unseen | None = None) -> CodedMatrix:
        """The features of some rows, whose coded columns have these codes. `unseen` is as for `Encoding.encode`."""
        encoding, rows = self.encoding, len(batch)
        needed = {term.name for term in self.uncoded} | (set() if unseen is None else self.noted)
        needed |= encoding.paired
        encoded: dict[str, Encoded] = {}
        for term in (term for term in encoding.columns if term.name in needed):
            encoded[term.name], notes = term.encode(batch)
            if unseen is not None:
                unseen.update({(term.name, note): count for note, count in notes.items()})
        numbers: list[np.ndarray] = []
        all_codes, rest = [codes[name] for name in self.coded], []
        for term in self.uncoded:
            features = encoded[term.name]
            if isinstance(features, Entries) or not isinstance(term, Numbers | Bins):
                rest.append((self.starts[term.name], as_entries(features, rows)))
            elif isinstance(term, Numbers):
                numbers += (value.astype(np.float32) if feature else value for feature, value in features)
            else:
                all_codes += ((feature + 1) * is_set for feature, is_set in features)
        rest += zip(encoding.starts[len(encoding.columns) :], encoding.products(batch, encoded), strict=False)
        sparse = self._placed(rest) if rest else None
        return coded_matrix(self.coding, rows, numbers, all_codes, sparse)

    def _placed(self, parts: list[tuple[int, Entries]]) -> Csr:
        """The entries of some terms, each with its first feature, in a matrix as wide as the whole."""
        starts, entries = zip(*parts, strict=True)
        width = self.encoding.width
        whole = side_by_side(list(entries), np.diff([*starts, width]).tolist()) if len(parts) > 1 else entries[0]
        return Csr(whole.values, whole.keys + np.uint32(starts[0]), whole.ends, (len(whole.ends) - 1, width))
