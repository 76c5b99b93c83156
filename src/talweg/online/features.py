"""From the names in dicts, and the columns of arrays, to a learner's slots."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from talweg.errors import InputError
from talweg.incremental.labels import is_missing, plain
from talweg.inputs import LARGEST
from talweg.wording import category_label, notes, product_label, quoted

#: A name is a dict's key, or else a tuple that starts with one of these.
CATEGORY, PRODUCT, BUCKET = "=", "×", "#"
#: So many categories of one key that are spelled as decimals are taken for numbers that were never parsed.
MANY_DECIMALS = 20
DECIMAL = re.compile(r"\s*[-+]?\d*\.\d+([eE][-+]?\d+)?\s*")
#: 2⁶⁴ over the golden ratio, the multiplier of Fibonacci hashing.
GOLDEN = 0x9E3779B97F4A7C15


def digest(name: Hashable) -> int:
    """32 bits that are the same in every process. A checksum alone would put similar names in patterns."""
    return zlib.crc32(repr(name).encode()) * GOLDEN >> 24 & 0xFFFFFFFF


class FeatureIndex:
    """The slot of each feature's name.

    Parameters
    ----------
    interact : str, sequence or None
        Pairs of features to multiply, each as "a:b" or (a, b).
    hash_bits : int or None
        The names that do not fit in 2^bits slots of their own share as many more, by hash.
    names : iterable
        Those that have slots already, from slot 1 on.
    """

    def __init__(self, interact: Any, hash_bits: int | None, names: Iterable[Hashable] = ()) -> None:
        if hash_bits is not None and not (isinstance(hash_bits, Integral) and 1 <= int(hash_bits) <= 32):
            raise InputError(f"hash_bits must be None or a whole number from 1 to 32, not {hash_bits!r}")
        self.bits = hash_bits
        self.pairs = tuple(map(_pair, [interact] if isinstance(interact, str) else interact or ()))
        #: By slot. The first is the intercept's, and a kernel passes over the entries that have it.
        self.names: list[Hashable] = [None, *names]
        self.slots = {name: slot for slot, name in enumerate(self.names) if slot}
        self._digests = list(map(digest, self.names))
        self._decimals: Counter[Hashable] = Counter()

    def entries(self, x: Mapping[Any, Any]) -> tuple[list[Hashable], list[float]]:
        """The names and values of a row's features. Text is a category, and None or NaN is nothing."""
        if not hasattr(x, "items"):
            raise InputError(f"a row must be a dict of features, not {type(x).__name__}; for arrays, use progressive")
        found: dict[Any, tuple[Hashable, float]] = {}
        for key, value in x.items():
            if isinstance(value, str):
                found[key] = (CATEGORY, plain(key), str(value)), 1.0
            elif not is_missing(value):
                found[key] = key, _number(key, value)
        entries = list(found.values())
        for a, b in self.pairs:
            if a in found and b in found:
                name = PRODUCT, plain(found[a][0]), plain(found[b][0])
                entries.append((name, _number(product_label(a, b), found[a][1] * found[b][1])))
        return [name for name, value in entries if abs(value) > 0], [value for _, value in entries if abs(value) > 0]

    def find(self, names: Iterable[Hashable], add: bool) -> tuple[list[int], int]:
        """Look up the features of a row.

        Parameters
        ----------
        names : iterable
            Their names.
        add : bool
            Whether a new name gets a slot. Otherwise it has slot 0, which the kernel passes over.

        Returns
        -------
        slots : list of int
            In the order of the names.
        digest : int
            A hash of the names that does not depend on which are new.
        """
        known, digests = self.slots, self._digests
        slots = []
        total = 0
        for name in names:
            if slot := known.get(name, 0):
                total += digests[slot]
            else:
                name = plain(name)
                hashed = digest(name)
                total += hashed
                if self.bits and len(self.names) > 2**self.bits:
                    name = BUCKET, hashed >> (32 - self.bits)
                    slot = known.get(name, 0)
                if add and not slot:
                    slot = known[name] = len(self.names)
                    self.names.append(name)
                    digests.append(hashed)
                    if type(name) is tuple and len(name) == 3 and name[0] == CATEGORY:
                        self._note_decimal(name[1], name[2])
            slots.append(slot)
        return slots, total

    def slots_with(self, names: Iterable[Hashable]) -> int:
        """The most slots that there would be if these names were added."""
        count = len(self.names) + sum(name not in self.slots for name in names)
        return min(count, 2 * 2**self.bits + 1) if self.bits else count

    def _note_decimal(self, key: Hashable, text: Any) -> None:
        if DECIMAL.fullmatch(str(text)):
            self._decimals[key] += 1
            if self._decimals[key] == MANY_DECIMALS:
                advice = "each is a category of its own. For a quantity, convert it with float"
                notes.warning("feature %s holds numbers as text, such as %s, so %s", quoted(key), quoted(text), advice)

    def label(self, slot: int) -> str:
        """The name of the feature in a slot, as a summary shows it."""
        return _spelled(self.names[slot])


def _number(key: Any, value: Any) -> float:
    try:
        number = math.ldexp(value, 0)  # float would also parse bytes
    except (TypeError, ValueError, OverflowError):
        advice = ". Give a time as its .timestamp()" if hasattr(value, "timestamp") else ""
        raise InputError(f"feature {quoted(key)} must be a number, text or None, not {value!r:.60}{advice}") from None
    if abs(number) > LARGEST:
        raise InputError(f"feature {quoted(key)} is {number:g}; every value must be smaller in size than {LARGEST:g}")
    return number


def _pair(spec: Any) -> tuple[Any, Any]:
    pair = spec.split(":") if isinstance(spec, str) else spec
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
        raise InputError(f'interact takes a list of pairs of features, each as "a:b" or (a, b), not {spec!r}')
    return plain(pair[0]), plain(pair[1])


def _spelled(name: Any) -> str:
    if isinstance(name, tuple) and len(name) == 3 and name[0] in (CATEGORY, PRODUCT):
        return (category_label if name[0] == CATEGORY else product_label)(*map(_spelled, name[1:]))
    if isinstance(name, tuple) and len(name) == 2 and name[0] == BUCKET:
        return f"{BUCKET}{name[1]}"
    return str(name)
