"""Adaptive filters beside padasip's, on the same samples, with the largest difference between their outputs.

    python benchmarks/filters.py

Each time is the best of three runs. padasip is given the rows of its delay line ready made.
"""

import time

import numpy as np
import padasip
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from talweg.filters import LMS, NLMS, RLS

TAPS = 64
RACES = [
    (100_000, LMS(TAPS, 0.005), lambda: padasip.filters.FilterLMS(TAPS, mu=0.005, w="zeros")),
    (100_000, NLMS(TAPS, 0.5, epsilon=1e-3), lambda: padasip.filters.FilterNLMS(TAPS, mu=0.5, eps=1e-3, w="zeros")),
    (10_000, RLS(TAPS, 0.999, ridge=0.1), lambda: padasip.filters.FilterRLS(TAPS, mu=0.999, eps=0.1, w="zeros")),
]


def fastest(run):
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        output = run()
        seconds.append(time.perf_counter() - began)
    return min(seconds), output


def race(count, ours, theirs):
    random = np.random.default_rng(0)
    x = random.normal(size=count)
    d, rows = lfilter(random.normal(size=TAPS) / 8, 1, x) + 0.01 * random.normal(size=count), toeplitz(x, [0] * TAPS)

    def in_blocks(size):
        ours.reset()
        return np.concatenate([ours.run(x[at : at + size], d[at : at + size])[0] for at in range(0, count, size)])

    (whole, output), (blocks, _) = fastest(lambda: in_blocks(count)), fastest(lambda: in_blocks(256))
    peer, expected = fastest(lambda: theirs().run(d, rows)[0])
    rates = " | ".join(f"{count / seconds / 1e6:.3g} M" for seconds in (whole, blocks, peer))
    print(f"| {type(ours).__name__} | {rates} | {peer / whole:.0f}× | {abs(output - expected).max():.0e} |")


if __name__ == "__main__":
    print(
        "| Filter | Samples a second | In blocks of 256 | padasip | Ratio | Largest difference |\n" + "|---" * 6 + "|"
    )
    for each in RACES:
        race(*each)
