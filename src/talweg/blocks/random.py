"""Seeded shuffling and sampling of rows, at a few nanoseconds a row."""

from functools import singledispatch

import numpy as np

from talweg.compiler.intrinsics import pointer, prefetch
from talweg.compiler.jit import kernel, loop


def key_of(seed: tuple[int, ...]) -> np.uint64:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]


@loop
def uniform(key: np.uint64, i: int) -> float:
    """The i-th number in [0, 1) of the SplitMix64 sequence that starts at `key`."""
    x = key + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


def spread(count: int, chosen: int, seed: int) -> np.ndarray:
    """One random row from each of `chosen` equal stretches, which covers sorted data evenly."""
    edges = np.arange(min(chosen, count) + 1) * count // min(chosen, count)
    return edges[:-1] + (np.random.default_rng(seed).random(len(edges) - 1) * np.diff(edges)).astype(np.intp)


def shuffled(count: int, seed: tuple[int, ...]) -> np.ndarray:
    order = np.arange(count)
    shuffle_part(order, 0, count, key_of(seed))
    return order


@kernel
def shuffle_part(order: np.ndarray, start: int, length: int, key: np.uint64) -> None:
    """Carry Fisher and Yates' shuffle on from `start`, which settles the next `length` places."""
    cell, count = pointer(order, 0), len(order)
    for i in range(start, min(start + length, count)):
        prefetch(order, i + 16 + int(uniform(key, i + 16) * (count - i - 16)))
        j = i + int(uniform(key, i) * (count - i))
        cell[i], cell[j] = cell[j], cell[i]


@singledispatch
def draw(
    importance: np.ndarray, scale: float, least: float, key: np.uint64, first: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows kept, each with probability min(1, least + scale × importance), and those probabilities.

    A row of no importance is never kept. `first` numbers the rows, so the draw does not depend on the blocks.
    """
    index = np.empty(len(importance), np.intp)
    index = index[: _draw(importance, scale, least, key, first, index)].copy()
    return index, np.minimum(least + scale * importance.take(index), 1.0)


@kernel
def _draw(importance: np.ndarray, scale: float, least: float, key: np.uint64, first: int, index: np.ndarray) -> int:
    size, kept = pointer(importance, 0), pointer(index, 0)
    count = 0
    for i in range(len(importance)):
        kept[count] = i  # a branch here could not be predicted
        count += (uniform(key, first + i) < least + scale * size[i]) & (size[i] > 0)
    return count
