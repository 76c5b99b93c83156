"""The keys of words, against a loop over zlib's checksums."""

import zlib
from itertools import pairwise

import numpy as np

from talweg.io.arrays import from_strings, text_view
from talweg.io.sparse.keys import paired_once
from talweg.io.sparse.words import word_entries


def test_keys_and_names_are_those_of_a_plain_loop():
    random = np.random.default_rng(0)
    cells = ["".join(random.choice(list("ab7é語   "), random.integers(12))) for _ in range(500)]
    keys, names, ends = [], [], [0]
    for words in map(str.split, cells):
        hashes = [paired_once(checksum, checksum) for checksum in (zlib.crc32(word.encode()) for word in words)]
        keys += hashes + [paired_once(a, (b + 1) % 2**32) for a, b in pairwise(hashes)]
        names += [f"note: {name}" for name in (*words, *map(" ".join, pairwise(words)))]
        ends.append(len(keys))
    entries = word_entries(*text_view(from_strings(cells)), "note: ")
    assert (entries.keys.tolist(), entries.ends.tolist()) == (keys, ends)
    assert entries.spell(np.arange(len(keys))) == names


def test_cells_without_words():
    for cells in ([], [""], [" ", ""]):
        assert word_entries(*text_view(from_strings(cells)), "").ends.tolist() == [0] * (len(cells) + 1)
