"""The keys of the words in some text, and of each two words that follow one another."""

import zlib
from functools import partial

import numpy as np

from talweg.compiler.intrinsics import pointer
from talweg.compiler.jit import kernel
from talweg.io.sparse.entries import Entries
from talweg.io.sparse.keys import mixed

SPACE = ord(" ")
ALL_BITS = 2**32 - 1
#: What each byte does to the register of CRC-32 (Sarwate, 1988).
CRC_STEPS = np.array([zlib.crc32(bytes([byte]), ALL_BITS) ^ ALL_BITS for byte in range(256)], np.uint32)


def word_entries(bounds: np.ndarray, chars: np.ndarray, prefix: str) -> Entries:
    """Hash the words of some cells.

    Parameters
    ----------
    bounds : ndarray of int64
        Where each cell starts, and where the last one ends.
    chars : ndarray of uint8
        The cells in UTF-8, with nothing but spaces between words.
    prefix : str
        The start of every entry's name.

    Returns
    -------
    Entries
        For each cell its words, whose keys are their CRC-32 `paired` with itself, and then its pairs of words.
    """
    is_letter = chars != SPACE
    most_words = np.count_nonzero(is_letter[1:] > is_letter[:-1]) + len(bounds)
    ends, keys = np.zeros(len(bounds), np.int64), np.empty(2 * most_words, np.uint32)
    spans = np.empty((most_words, 2), np.int64)
    _hash_words(np.array(bounds), np.array(chars), CRC_STEPS, ends, keys, spans)
    return Entries(ends, keys[: ends[-1]], np.ones(ends[-1]), spell=partial(_names, chars, ends, spans, prefix))


def _names(chars: np.ndarray, ends: np.ndarray, spans: np.ndarray, prefix: str, places: np.ndarray) -> list[str]:
    words, rows = (np.diff(ends) + 1) // 2, ends.searchsorted(places, "right") - 1
    is_pair, within = np.divmod(places - ends[rows], words[rows])
    first, text = (words.cumsum() - words)[rows] + within, chars.tobytes()
    parts = zip(spans[first, 0].tolist(), spans[first + is_pair, 1].tolist(), strict=True)
    return [prefix + b" ".join(text[start:stop].split()).decode() for start, stop in parts]


@kernel
def _hash_words(
    bounds: np.ndarray, text: np.ndarray, steps: np.ndarray, ends: np.ndarray, keys: np.ndarray, spans: np.ndarray
) -> None:
    """`spans` receives where each word starts and stops."""
    chars, step, words = pointer(text, 0), pointer(steps, 0), 0
    for i in range(len(bounds) - 1):
        p, stop, key, span = bounds[i], bounds[i + 1], pointer(keys, ends[i]), pointer(spans, 2 * words)
        count = 0
        while p < stop:
            if chars[p] != SPACE:
                span[2 * count], register = p, ALL_BITS
                while p < stop and chars[p] != SPACE:
                    register = step[(register ^ chars[p]) & 255] ^ register >> 8
                    p += 1
                key[count], span[2 * count + 1] = mixed(register ^ ALL_BITS, register ^ ALL_BITS), p
                count += 1
            p += 1
        for w in range(count - 1):
            key[count + w] = mixed(key[w], (key[w + 1] + 1) & ALL_BITS)
        ends[i + 1] = ends[i] + max(2 * count - 1, 0)
        words += count
