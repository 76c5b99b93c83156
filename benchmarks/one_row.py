"""The time of `predict_one` beside one row through scikit-learn's bare Ridge.predict: python benchmarks/one_row.py"""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

import talweg

ROWS, TIMED_ROWS, REPEATS = 5000, 500, 9
random = np.random.default_rng(0)


def mixed(numbers: int, categories: int) -> tuple[dict[str, list[Any]], np.ndarray]:
    """Columns, and a target that depends on them and on neighbouring pairs of the numbers."""
    X, codes = random.normal(size=(numbers, ROWS)), random.integers(30, size=(categories, ROWS))
    columns = {f"x{i}": each.tolist() for i, each in enumerate(X)}
    columns |= {f"c{i}": [f"level {code}" for code in each] for i, each in enumerate(codes)}
    return columns, np.sin(X).sum(0) + (X[1:] * X[:-1]).sum(0) + (codes % 3).sum(0) + random.normal(size=ROWS)


def cases() -> Iterator[tuple[str, Callable[[Any], Any], Sequence[Any]]]:
    columns, y = mixed(8, 6)
    wide, wide_y = mixed(100, 0)
    days = {"day": [datetime(2020, 1, 1) + timedelta(hours=int(each)) for each in random.integers(30_000, size=ROWS)]}
    words = [" ".join(f"w{each}" for each in random.integers(500, size=10)) for _ in range(ROWS)]
    for title, table, target, options in [
        ("Linear, 8 numbers and 6 categories", columns, y, {}),
        ("The same, with a date", columns | days, y, {}),
        ("The same, with 5 classes", columns, y.argsort().argsort() * 5 // ROWS, {"loss": "logistic"}),
        ("The same, with the categories hashed", columns, y, {"max_categories": 10}),
        ("The same, with 10 words of text", columns | {"note": words}, y, {"text": "note"}),
        ("The same, additive with 7 pairs", columns, y, {"model": "additive", "pairs": 7}),
        ("Linear, 100 numbers", wide, wide_y, {}),
    ]:
        model = talweg.fit(table | {"y": target}, "y", errors="none", **options)
        rows = [{name: cells[i] for name, cells in table.items()} for i in range(TIMED_ROWS)]
        yield title, model.predict_proba_one if model.classes else model.predict_one, rows
    lines = [f"{target:.3f} |note {note}" for target, note in zip(y, words, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rows.vw")).write_text("\n".join(lines))
        model = talweg.fit(path, errors="none")
    yield "A line of Vowpal Wabbit text, 10 words", model.predict_one, lines[:TIMED_ROWS]


def microseconds(predict: Callable[[Any], Any], rows: Sequence[Any]) -> float:
    began = time.perf_counter()
    for row in rows:
        predict(row)
    return (time.perf_counter() - began) / len(rows) * 1e6


def main() -> None:
    X = random.normal(size=(TIMED_ROWS, 14))
    ridge, arrays = Ridge().fit(X, X[:, 0]), list(X[:, None])
    print("| Model | Talweg | Ridge | Ratio |\n|---|---|---|---|")
    for title, predict, rows in cases():
        times = [(microseconds(predict, rows), microseconds(ridge.predict, arrays)) for _ in range(REPEATS)]
        own, theirs = np.median(times, axis=0)
        print(f"| {title} | {own:.0f} µs | {theirs:.0f} µs | {own / theirs:.2f} |")


if __name__ == "__main__":
    main()
