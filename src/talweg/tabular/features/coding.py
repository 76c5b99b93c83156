"""Rows as a coded matrix. A term is encoded once for each distinct value, and the codes are used as they are."""

from collections.abc import Mapping
from itertools import islice, pairwise
from typing import cast

import numpy as np

from talweg.blocks.coded import CodedMatrix, basis_of, coded_matrix, coding_of
from talweg.blocks.matrix import Csr, stacked
from talweg.io.sparse.entries import Entries, side_by_side
from talweg.io.table import Batch
from talweg.tabular.features.bins import Bins
from talweg.tabular.features.curves import Curve
from talweg.tabular.features.dates import LEVELS, PARTS, Dates
from talweg.tabular.features.encoding import Encoding, Unseen
from talweg.tabular.features.hashed import Hashed
from talweg.tabular.features.terms import Categories, Encoded, Numbers, Slot, Term, as_entries, one_hot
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
            plain, sets = _layout(term) or (range(0), [])
            start = self.starts[term.name]
            numeric += (start + feature for feature in plain)
            for features in filter(None, sets):  # the code 0 is no feature
                places = np.arange(len(features))
                bases.append(basis_of(len(features) + 1, places + 1, places + start + features.start))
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
            features, layout = encoded[term.name], _layout(term)
            if layout is None:
                rest.append((self.starts[term.name], as_entries(features, rows)))
                continue
            slots, (plain, sets) = [_single_slot(features)] if isinstance(features, Entries) else features, layout
            numbers += (value.astype(np.float32) if feature else value for feature, value in slots[: len(plain)])
            for (feature, is_set), own in zip(slots[len(plain) :], sets, strict=False):
                all_codes += [(feature + 1 - own.start) * is_set] if own else []
        rest += zip(encoding.starts[len(encoding.columns) :], encoding.products(batch, encoded), strict=False)
        sparse = self._placed(rest) if rest else None
        return coded_matrix(self.coding, rows, numbers, all_codes, sparse)

    def _placed(self, parts: list[tuple[int, Entries]]) -> Csr:
        """The entries of some terms, each with its first feature, in a matrix as wide as the whole."""
        starts, entries = zip(*parts, strict=True)
        width = self.encoding.width
        whole = side_by_side(list(entries), np.diff([*starts, width]).tolist()) if len(parts) > 1 else entries[0]
        return Csr(whole.values, whole.keys + np.uint32(starts[0]), whole.ends, (len(whole.ends) - 1, width))


def _layout(term: Term) -> tuple[range, list[range]] | None:
    """A term's plain numbers, and its sets of indicators that exclude each other. None if it is not made of such."""
    if isinstance(term, Numbers):
        return range(term.width), []
    if isinstance(term, Dates):
        edges = 1 + np.searchsorted(term.levels, [*(part.start for part in PARTS.values()), len(LEVELS)])
        return range(1), [range(*each) for each in pairwise(edges.tolist())]
    if isinstance(term, Bins | Categories) or (isinstance(term, Hashed) and term.unit == "categories"):
        return range(0), [range(term.width)] if term.width else []
    return None


def _single_slot(entries: Entries) -> Slot:
    """The indicators of rows that have at most one."""
    features = np.full(len(entries.ends) - 1, -1)
    features[np.diff(entries.ends) > 0] = entries.keys
    return one_hot(features)
