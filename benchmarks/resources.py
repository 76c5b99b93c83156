"""What a pass, a fit and a new process cost.

python benchmarks/resources.py

An editable install has no built kernels, so its first runs wait for the compiler.
"""

import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np

import talweg
from talweg.blocks.memory import MemoryRows
from talweg.blocks.threads import serial_blas
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.maths.losses.registry import classification_loss
from talweg.maths.penalties.options import make_penalty

rng = np.random.default_rng(0)
SMALL_ROWS = "import numpy; X = numpy.random.default_rng(0).normal(size=(1000, 10)); y = X[:, 0] > X[:, 1] ** 2; "
ESTIMATORS = {
    "LinearClassifier": "import talweg; talweg.LinearClassifier().fit(X, y)",
    "LogisticRegression": "import sklearn.linear_model; sklearn.linear_model.LogisticRegression().fit(X, y)",
}


def fastest(call: Callable[[], object], repeats: int = 7) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeats))


def pass_seconds(X: np.ndarray, classes: int, threads: int) -> tuple[float, float]:
    """One gradient, and one plain read of the same blocks by BLAS."""
    rows = MemoryRows(X, rng.integers(classes, size=len(X)), None, None, threads)
    problem = Problem(rows, classification_loss("logistic", classes), make_penalty(1, 0, X[0] ** 0), True)
    oracle, W = Oracle(problem), rng.normal(0, 0.1, problem.shape)
    with serial_blas():
        read = fastest(lambda: rows.each(lambda block: block.X.ravel() @ block.X.ravel()))
        return fastest(lambda: oracle.evaluate(W)), read


def fit_cost(X: np.ndarray) -> tuple[float, float]:
    """Seconds, and the peak of the bytes allocated. Kernels allocate nothing, so tracing NumPy sees it all."""
    y = X[:, :10].sum(axis=1) + 3 * rng.logistic(size=len(X)) > 0
    seconds = fastest(lambda: talweg.LinearClassifier().fit(X, y), 3)
    tracemalloc.start()
    talweg.LinearClassifier().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def command_seconds(cache: str, *arguments: str, repeats: int = 3) -> float:
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "check": True, "capture_output": True}
    return fastest(lambda: subprocess.run([sys.executable, *arguments], **options), repeats)


def main() -> None:
    X = rng.standard_normal((1_000_000, 100), np.float32)
    for array in (X[:500_000].astype(float), X):
        gradient, read = pass_seconds(array, 2, 2)
        print(f"pass over 400 MB of {array.dtype}: {gradient:.3f} s, {gradient / read:.2f}× a read")
    few = X[:50_000].astype(float)
    gains = [pass_seconds(few, 20, 1)[0] / pass_seconds(few, 20, 2)[0] for _ in range(5)]
    print(f"pass with 20 classes: two threads are {np.median(gains):.2f}× one ({min(gains):.2f} to {max(gains):.2f})")
    (small, small_peak), (large, large_peak) = fit_cost(X[:100_000]), fit_cost(X)
    print(f"a fit on 400 MB of float32 adds {large_peak / X.nbytes:.0%} of that")
    print(f"ten times the rows: {large / small:.1f}× the time, {large_peak / small_peak:.1f}× the memory")
    demo = "-m", "talweg", "fit", str(Path(__file__).parent.parent / "examples/penguins.csv"), "--target", "species"
    with tempfile.TemporaryDirectory() as cache:
        print(f"import sklearn.linear_model: {command_seconds(cache, '-c', 'import sklearn.linear_model'):.2f} s")
        print(f"talweg --help: {command_seconds(cache, '-m', 'talweg', '--help'):.2f} s")
        print(f"demo fit, on an empty cache: {command_seconds(cache, *demo, repeats=1):.2f} s")
        print(f"demo fit, again: {command_seconds(cache, *demo):.2f} s")
        for name, fit in ESTIMATORS.items():
            with tempfile.TemporaryDirectory() as empty:
                print(f"{name}, on an empty cache: {command_seconds(empty, '-c', SMALL_ROWS + fit, repeats=1):.2f} s")


if __name__ == "__main__":
    main()
