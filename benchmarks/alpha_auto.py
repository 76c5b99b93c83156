"""What alpha="auto" costs, in single fits, on tall generated data: python benchmarks/alpha_auto.py"""

import argparse
import time

import numpy as np

import talweg


def tall(rows: int, columns: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """Dense columns whose covariance has condition number 1e4, and each row's true score."""
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((rows, columns))
    mixing = np.logspace(0, -2, columns)[:, None] * np.linalg.qr(rng.standard_normal((columns, columns))).Q
    return hidden @ mixing, hidden @ rng.normal(0, 2 / columns**0.5, columns) + 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    X, scores = tall(options.rows)
    y = scores + np.random.default_rng(1).logistic(size=len(X)) > 0
    print("| Penalty | One fit | `auto` | Ratio | Values | Passes | Chosen |\n|---|---|---|---|---|---|---|")
    for name, l1_ratio in ("L2", 0.0), ("L1", 1.0):
        single, auto = (talweg.LinearClassifier(alpha=alpha, l1_ratio=l1_ratio) for alpha in (1 / len(X), "auto"))
        seconds = np.empty((options.repeats + 1, 2))
        for repeat, which in np.ndindex(seconds.shape):
            began = time.perf_counter()
            assert (single, auto)[which].fit(X, y).result_.converged
            seconds[repeat, which] = time.perf_counter() - began
        (one, path), search = np.median(seconds[1:], axis=0), auto.result_.search  # the first may compile
        work = f"{len(search.alphas)} | {search.passes + auto.result_.passes:.0f}"
        print(f"| {name} | {one:.3f} s | {path:.3f} s | {path / one:.1f} | {work} | {search.alpha:g} |")


if __name__ == "__main__":
    main()
