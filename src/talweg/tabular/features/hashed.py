"""Features that are known by a key: words, categories too many to list, and the features of sparse text.

Only the keys that occur in training become features, so a model is never as wide as the range of its hashes.
"""

import unicodedata
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from talweg.blocks.threads import in_parallel
from talweg.errors import InputError, Message, Option
from talweg.io.arrays import TEXT, from_strings, text_bytes, text_view, to_numpy
from talweg.io.cells import MISSING, Cells, hashed_spelling
from talweg.io.limits import MAX_COEFFICIENTS
from talweg.io.sparse.entries import Entries, crossed
from talweg.io.sparse.keys import ABSENT, KeyTable, paired
from talweg.io.sparse.vowpal import namespace_hash
from talweg.io.sparse.words import word_entries
from talweg.io.table import Batch
from talweg.tabular.features.description import TermDescription
from talweg.tabular.features.profiles import OfOneColumn
from talweg.tabular.features.terms import NO_CATEGORY, Encoded, Note, Notes, Term
from talweg.wording import category_label, printable, quoted, shortened

NOT_A_WORD = r"[^\p{L}\p{M}\p{N}]+"
#: For each byte, its small letter or its digit, or else a space.
ASCII_WORDS = bytes(c if bytes([c]).isalnum() else ord(" ") for c in range(256)).lower()
#: Products that are formed together. Each takes some 50 bytes on the way, and a whole batch's could take gigabytes.
PRODUCTS_AT_ONCE = 2**19
#: Characters of a feature's name that a model keeps, so that one huge cell cannot swell its file.
MAX_NAME_LENGTH = 200
KEY_BITS = 32
LINE_FEED = ord("\n")


@dataclass(frozen=True)
class Hashing(Term):
    """How a batch's rows become keys.

    Parameters
    ----------
    name : str
        The column, or for sparse text what its features are called.
    unit : {"words", "categories", "indices", "features", "namespaces"}
        What is hashed. The first two come from a column. "indices" are LIBSVM's, which are their own keys, and
        "features" are Vowpal Wabbit's. "namespaces" crosses the two in `name`, which is A:B.
    bits : int
        The leading bits of a hash that make its key.
    """

    unit: Literal["words", "categories", "indices", "features", "namespaces"]
    bits: int

    def __post_init__(self) -> None:
        if not 1 <= self.bits <= KEY_BITS:
            raise ValueError(f"{quoted(self.name)} has an impossible number of hash bits")

    @property
    def reads(self) -> list[str]:
        return [self.name] if self.unit in ("words", "categories") else []

    @property
    def description(self) -> TermDescription | None:
        """None for sparse text, which has no columns."""
        return TermDescription(self.name, self.unit) if self.unit in ("words", "categories") else None

    def entries(self, batch: Batch) -> Entries:
        """Each row's keys, with their values."""
        if self.unit == "words":
            found = _words(batch[self.name])
        elif self.unit == "categories":
            found = _categories(batch[self.name])
        else:
            assert batch.entries is not None
            found = batch.entries
        if self.unit == "namespaces":
            first, _, second = self.name.partition(":")
            spaces = np.asarray(found.spaces)
            chosen = {name: found.where(spaces == namespace_hash(name)) for name in (first, second)}
            found = crossed(chosen[first], chosen[second], unordered if first == second else paired)
        return found if self.bits == KEY_BITS else replace(found, keys=found.keys >> (KEY_BITS - self.bits))


class Keyed:
    """A term that has a feature for each of its keys."""

    keys: np.ndarray

    @property
    def width(self) -> int:
        return len(self.keys)

    @cached_property
    def _table(self) -> KeyTable:
        return KeyTable(self.keys)

    def features_of(self, keys: np.ndarray) -> np.ndarray:
        """The feature of each key, or `ABSENT`."""
        return self._table.find(keys)

    def numbered(self, entries: Entries) -> tuple[Entries, int]:
        """Canonical entries whose keys are its features, and how many were left out for being none of them."""
        numbers = self.features_of(entries.keys)
        known = Entries(entries.ends, numbers, entries.values).where(numbers != ABSENT)
        return known.canonical(), len(numbers) - len(known.keys)


@dataclass(frozen=True, eq=False)
class Hashed(Keyed, Hashing):
    """A feature for each key that occurred in training.

    Parameters
    ----------
    name, unit, bits
        As for `Hashing`.
    keys : ndarray of uint32
        Each feature's key, rising.
    names : ndarray of uint8
        In UTF-8, a line for each key: the first thing that was hashed to it. Indices need none.
    """

    keys: np.ndarray
    names: np.ndarray
    kind: Literal["hashed"] = "hashed"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_keys(self.name, self.keys, 2**self.bits)
        lines = 0 if self.unit == "indices" else self.width
        if self.names.dtype != np.uint8 or self.names.ndim != 1 or np.count_nonzero(self.names == LINE_FEED) != lines:
            raise ValueError(f"the names of {quoted(self.name)} do not match its keys")

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.append(0, np.flatnonzero(self.names == LINE_FEED) + 1)

    def label(self, feature: int) -> str:
        if self.unit == "indices":
            return str(self.keys[feature])
        return self.names[self._starts[feature] : self._starts[feature + 1] - 1].tobytes().decode(errors="replace")

    def encode(self, batch: Batch) -> tuple[Encoded, Notes]:
        entries, unseen = self.numbered(self.entries(batch))
        if self.unit == "words":  # a word counts once, and new ones are nothing to remark on
            return replace(entries, values=np.ones(len(entries.keys))), {}
        if self.reads:
            return entries, {Note("row", NO_CATEGORY): unseen}
        return entries, {Note("value", f"of {quoted(self.name)} that training did not see had no effect"): unseen}


def check_keys(name: str, keys: np.ndarray, limit: int) -> None:
    """Raise unless a stored term's keys are as it would have made them.

    Parameters
    ----------
    name : str
        The term.
    keys : ndarray
        They must be rising, and of type uint32.
    limit : int
        They must be below this.
    """
    if keys.dtype != np.uint32 or keys.ndim != 1 or (keys[1:] <= keys[:-1]).any() or int(keys.max(initial=0)) >= limit:
        raise ValueError(f"the keys of {quoted(name)} are out of order or out of range")


class Vocabulary(OfOneColumn):
    """Collects the keys that occur, and a name for each.

    Parameters
    ----------
    hashing : Hashing
        How rows become keys.
    """

    def __init__(self, hashing: Hashing) -> None:
        self.name = hashing.name
        self.hashing = hashing
        self.table = KeyTable()
        self.names: list[str] = []

    def add(self, batch: Batch, weight: np.ndarray, threads: int = 1) -> None:
        if self.hashing.unit == "namespaces" and batch.entries:
            for start, stop in row_runs(batch.entries, batch.entries):
                self._add(batch, *self._unknown(batch.between(start, stop)))
            return
        step = len(batch) // threads + 1
        parts = [batch] if batch.entries else [batch.between(i, i + step) for i in range(0, len(batch), step)]
        for found in in_parallel(self._unknown, parts, threads):
            self._add(batch, *found)

    def _unknown(self, batch: Batch) -> tuple[Entries, np.ndarray]:
        """The entries, and the places of those whose keys it lacks."""
        entries = self.hashing.entries(batch)
        return entries, np.flatnonzero(self.table.find(entries.keys) == ABSENT)

    def _add(self, batch: Batch, entries: Entries, unknown: np.ndarray) -> None:
        new = unknown[self.table.add(entries.keys[unknown])]
        if len(new) and entries.spell:
            self.names += map(_kept_name, entries.spell(new))
        if self.table.count > MAX_COEFFICIENTS:
            name = self.hashing.name
            advice: Message = () if self.hashing.unit == "indices" else (". Lower ", Option("hash_bits"))
            raise InputError(
                f"{batch.source}: {quoted(name)} makes more than {MAX_COEFFICIENTS:,} features, the limit",
                *advice,
                source=batch.source,
                column=name if self.hashing.reads else None,
            )

    def merge(self, other: Self) -> None:
        new = self.table.add(other.table.keys)
        if other.names:
            self.names += (other.names[i] for i in new)

    def term(self) -> Hashed:
        hashing = self.hashing
        keys = self.table.keys
        order = keys.argsort()
        names = "".join(self.names[i] + "\n" for i in order.tolist()) if self.names else ""
        return Hashed(hashing.name, hashing.unit, hashing.bits, keys[order], np.frombuffer(names.encode(), np.uint8))


def _kept_name(name: str) -> str:
    return name if len(name) < MAX_NAME_LENGTH and name.isprintable() else shortened(printable(name), MAX_NAME_LENGTH)


def row_runs(left: Entries, right: Entries) -> Iterable[tuple[int, int]]:
    """Cut a batch into runs of rows that have about `PRODUCTS_AT_ONCE` products.

    Parameters
    ----------
    left, right : Entries
        The factors, which have the same rows.

    Returns
    -------
    iterable of (int, int)
        The first row of each run, and the one after its last.
    """
    runs = (np.diff(left.ends) * np.diff(right.ends)).cumsum() // PRODUCTS_AT_ONCE
    return pairwise([*np.unique(runs, return_index=True)[1].tolist(), len(runs)])


def text_keys(texts: Iterable[str]) -> np.ndarray:
    """A hash of 32 bits for each text. Saved models depend on it."""
    checksums = np.fromiter(map(zlib.crc32, map(str.encode, texts)), np.uint32)
    return paired(checksums, checksums)  # a checksum alone is linear, so similar texts would collide in patterns


def unordered(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """As `paired`, but the same in either order."""
    return paired(np.minimum(first, second), np.maximum(first, second))


def _categories(cells: Cells) -> Entries:
    """All marks of a missing cell are one category here."""
    positions, texts = cells.categories()
    texts = ["" if text in MISSING else text for text in texts]

    def spell(places: np.ndarray) -> list[str]:
        return [category_label(cells.name, texts[i]) for i in positions[places].tolist()]

    keys = text_keys(map(hashed_spelling, texts))[positions]
    return Entries(np.arange(len(keys) + 1), keys, np.ones(len(keys)), spell=spell)


def _normalised(text: pa.Array) -> pa.Array:
    """In Unicode's form NFKC. Before version 26, Arrow takes accents apart and leaves out the step that joins them."""
    text = pc.utf8_normalize(text, "NFKC")
    beyond_ascii = pc.invert(pc.string_is_ascii(text))
    joined = [unicodedata.normalize("NFC", cell) for cell in text.filter(beyond_ascii).to_pylist()]
    return pc.replace_with_mask(text, beyond_ascii, from_strings(joined)) if joined else text


def only_words(text: pa.Array) -> pa.Array:
    """In lower case, with spaces in place of all else. ASCII needs only a table of bytes, which is far quicker."""
    chars = text_bytes(text)
    if not chars.isascii():
        return pc.replace_substring_regex(pc.utf8_lower(_normalised(text)), NOT_A_WORD, " ")
    offsets = np.append(0, to_numpy(pc.binary_length(text)).cumsum())
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(chars.translate(ASCII_WORDS))]
    return pa.Array.from_buffers(TEXT, len(text), buffers)


def _words(cells: Cells) -> Entries:
    """Each run of letters and digits, in lower case, and each two that follow one another."""
    return word_entries(*text_view(only_words(cells.present())), f"{cells.name}: ")
