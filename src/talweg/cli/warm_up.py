"""Small jobs that between them call the kernels of the common ones. Running them is how Talweg compiles ahead.

A new kernel needs nothing here if one of these jobs reaches it. A new kind of job needs a line.
"""

import contextlib
import io
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from scipy.sparse import csr_array

from talweg.cli import main
from talweg.cli.status import BAD_INPUT
from talweg.estimators import LinearClassifier, LinearRegressor
from talweg.estimators.paths import path
from talweg.experts import FixedShare, Forecaster, Hedge, WeightedMajority
from talweg.filters import LMS, NLMS, RLS
from talweg.glm.solvers.epochs import MIN_LINED_UP
from talweg.io.chunks import CHUNK_BYTES
from talweg.io.fast_csv.parsing import CHUNKS_BEFORE_SCANNING
from talweg.maths.losses.registry import LOSSES, loss_class
from talweg.maths.methods.named import METHODS
from talweg.online import Classifier, Regressor

#: Rows and columns: small, tall enough to be sampled, and wider than tall. The solver takes other paths on each.
SMALL, TALL, WIDE = (300, 6), (70_000, 24), (200, 1500)
#: No penalty, a ridge, and the lasso.
PENALTIES: tuple[dict[str, float], ...] = ({"alpha": 0}, {}, {"alpha": 0.01, "l1_ratio": 1})
#: A job need not converge, but must get as far as the certificate.
EPOCHS = 30


def _problem(shape: tuple[int, int], density: float = 1.0) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Features, and targets of two classes, of three, and of numbers that suit every loss."""
    random = np.random.default_rng(0)
    X = random.normal(size=shape) * (random.random(shape) < density)
    score = X[:, :3].sum(axis=1) + random.normal(size=len(X))
    return X, {"two": (score > 0) * 1, "three": np.digitize(score, [-1, 1]), "share": 1 / (1 + np.exp(-score))}


def _target(loss: str) -> str:
    return "two" if loss_class(loss).classifies else "share"


def _command(*words: Any) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as said:
        status = main([str(word) for word in words])
    if status == BAD_INPUT:
        raise RuntimeError(f"talweg {' '.join(map(str, words))} failed: {said.getvalue()}")


def _table(kind: str, shape: tuple[int, int], target: str) -> list[str]:
    """Write a file, and return the arguments that read it."""
    X, targets = _problem(shape, 0.3 if kind in ("svm", "vw") else 1.0)
    y, path = targets[target], f"{target}{len(X)}.{kind}"
    if kind in ("svm", "vw"):
        start, name = ("", "") if kind == "svm" else ("|f", "w")
        rows = (" ".join(f"{name}{j + 1}:{row[j]:.3f}" for j in np.flatnonzero(row)[::-1]) for row in X)
        Path(path).write_text("".join(f"{label} {start} {row}\n" for label, row in zip(y, rows, strict=True)))
        return [path]
    columns: dict[str, Any] = {"y": y} | {f"x{j}": X[:, j] for j in range(4)}
    if kind != "numbers":
        levels = np.char.add("level", (np.abs(X[:, :2]) * [2, 40]).astype(int).astype(str))
        columns |= {"few": levels[:, 0], "many": levels[:, 1], "gaps": pa.array(X[:, 4], mask=X[:, 5] > 1)}
    if kind == "small":
        del columns["many"]
    if kind == "text":
        columns["note"] = np.char.add(np.char.add(levels[:, 0], " and "), levels[:, 1])
    path += "" if kind == "parquet" else ".csv"
    (pyarrow.parquet.write_table if kind == "parquet" else pyarrow.csv.write_csv)(pa.table(columns), path)
    return [path, "--target", "y", *(["--text", "note"] if kind == "text" else [])]


def _use_model(data: str) -> None:
    _command("predict", "model", data, "-o", "predicted.csv")
    _command("evaluate", "model", data)


def _fit_tables(*kinds: str) -> None:
    for kind in kinds:
        fit = partial(_command, "fit", "-o", "model", "--max-epochs", EPOCHS)
        for target, shape in [("two", SMALL), ("three", SMALL), ("share", SMALL), ("two", (TALL[0], SMALL[1]))]:
            data = _table(kind, shape, target)
            fit(*data)
            _use_model(data[0])
            fit(*data, "--alpha", 0.01, "--l1-ratio", 1)
        data = _table(kind, SMALL, "two")
        for options in ("--alpha 0", "--alpha auto", "--holdout 0.2", "--errors robust", "--report report.html"):
            fit(*data, *options.split())
        for loss in LOSSES:
            fit(*_table(kind, SMALL, _target(loss)), "--loss", loss)


def _fit_large_table() -> None:
    """Large files have a parser and a layout of rows of their own."""
    X, targets = _problem((TALL[0], SMALL[1]))
    counts = (np.abs(X) * [2, 40, 400, 3, 30, 1]).astype(int)
    columns = {f"category{j}": np.char.add("level", counts[:, j].astype(str)) for j in range(3)}
    columns |= {"count": counts[:, 3], "age": counts[:, 4], "x": X[:, 5]}
    table = pa.table(columns | targets)
    copies = 1 + (CHUNKS_BEFORE_SCANNING + 1) * CHUNK_BYTES // table.nbytes
    pyarrow.csv.write_csv(pa.concat_tables([table] * copies), "large.csv")
    pyarrow.csv.write_csv(table, "tall.csv")
    for target, ignored in [("two", "three,share"), ("three", "two,share,category2"), ("share", "two,three,x")]:
        fit = partial(_command, "fit", "-o", "model", "--max-epochs", EPOCHS, "--target", target, "--ignore", ignored)
        fit("tall.csv", "--alpha", 0.001, "--l1-ratio", 1)
        fit("large.csv" if target == "two" else "tall.csv")
        _use_model("tall.csv")


def _fit_additive() -> None:
    fit = partial(_command, "fit", "-o", "model", "--model", "additive")
    for kind, target in product(("small", "text"), ("share", "two", "three")):
        data = _table(kind, SMALL, target)
        fit(*data, "--interact", "x0:few", "--holdout", 0.2)
        _use_model(data[0])
    for loss in LOSSES:
        fit(*_table("mixed", SMALL, _target(loss)), "--loss", loss, "--increasing", "x0")
    fit(*(data := _table("mixed", (TALL[0], SMALL[1]), "two")), "--interact", "x0:many", "--report", "report.html")
    _use_model(data[0])


def _stream_tables() -> None:
    for kind, target in product(("mixed", "text", "parquet", "svm", "vw"), ("two", "three", "share")):
        data = _table(kind, SMALL, target)
        _command("stream", *data, "-o", "model")
        _use_model(data[0])
    _command("stream", *_table("mixed", SMALL, "two"), "--interact", "few:many", "--interact", "few:x0", "-o", "model")
    _use_model(_table("mixed", SMALL, "two")[0])
    for loss in sorted(LOSSES.keys() - {"binomial"}):  # a stream takes trials as weighted rows
        _command("stream", *_table("numbers", SMALL, _target(loss)), "--loss", loss)
    X, targets = _problem(SMALL)
    models: list[Classifier | Regressor] = [Classifier(), Regressor()]
    for model, y in zip(models, [targets["two"], targets["share"]], strict=True):
        model.learn_many(X, y)
        model.learn_one({"a": 1.0, "b": "c"}, y[0])
        model.predict_one({"a": 1.0})


def _estimator(loss: str, **options: Any) -> Any:
    return (LinearClassifier if loss_class(loss).classifies else LinearRegressor)(loss, **options)


def _fit_arrays(sparse: bool, dtype: type) -> None:
    for shape in (SMALL, TALL, WIDE):
        dense, targets = _problem(shape, 0.1 if sparse and shape == WIDE else 0.9)
        X = csr_array(dense.astype(dtype)) if sparse else dense.astype(dtype)
        losses = LOSSES if shape == SMALL else ("logistic", "squared", "hinge", "quantile")
        tasks = [("logistic", "three"), *((loss, _target(loss)) for loss in losses)]
        for (loss, target), penalty in product(tasks, PENALTIES if shape == SMALL else PENALTIES[1:]):
            _estimator(loss, max_epochs=EPOCHS, **penalty).fit(X, targets[target]).predict(X)
        if shape == TALL and not sparse:
            LinearRegressor().fit(X * (X > 1), targets["share"])  # mostly zeros, so it is packed
        weights = 1.0 + targets["three"]
        for l1_ratio in (0, 1):
            auto = LinearRegressor(alpha="auto", l1_ratio=l1_ratio, max_epochs=EPOCHS)
            auto.fit(X, targets["share"], sample_weight=weights)
        LinearRegressor(alpha=0.01, l1_ratio=1, groups=np.arange(shape[1]) // 2).fit(X, targets["share"])


def _fit_paths() -> None:
    for shape, sparse in product((SMALL, WIDE), (False, True)):
        dense, targets = _problem(shape, 0.1 if sparse else 1.0)
        X = csr_array(dense) if sparse else dense
        for (loss, target), groups in product(
            [("squared", "share"), ("logistic", "two")], (None, np.arange(shape[1]) // 2)
        ):
            path(X, targets[target], loss, alphas=20, eps=0.01, groups=groups)


def _fit_by_methods(sparse: bool) -> None:
    dense, targets = _problem(SMALL, 0.5)
    X = csr_array(dense) if sparse else dense
    for method in METHODS:
        LinearClassifier(optimizer=method, max_epochs=2).fit(X, targets["two"])
    for loss in LOSSES:
        _estimator(loss, optimizer="sgd", max_epochs=1).fit(X, targets[_target(loss)])
    LinearClassifier(optimizer="sgd", max_epochs=1).fit(X, targets["three"])
    many = np.tile(np.arange(len(dense)), MIN_LINED_UP // np.count_nonzero(dense) + 1)  # enough to be lined up
    LinearClassifier(optimizer="sgd", max_epochs=1, tol=0, n_jobs=2).fit(X[many], targets["two"][many])


def _stream_by_methods() -> None:
    for method in ("adagrad", "adam", "sgd", "averaged-sgd"):
        _command("stream", *_table("numbers", SMALL, "two"), "--optimizer", method)


def _filter_and_combine() -> None:
    X, targets = _problem(SMALL)
    for kind, unit in product((LMS, NLMS, RLS), (1, 1 + 1j)):
        kind(4).run(X[:, 0] * unit, X[:, 1] * unit)
    for learner in (Hedge, FixedShare, WeightedMajority):
        learner(X.shape[1]).run(X > 0)
    Forecaster(X.shape[1]).run(X, targets["share"])


#: Jobs that may run side by side share few kernels, so that little is compiled twice.
JOBS: dict[str, list[Callable[[], None]]] = {
    "tables": [
        partial(_fit_tables, "numbers", "small", "mixed", "parquet"),
        partial(_fit_tables, "svm", "vw", "text"),
        _fit_large_table,
    ],
    "additive": [_fit_additive],
    "streams": [_stream_tables],
    "arrays": [*(partial(_fit_arrays, *each) for each in product((False, True), (np.float64, np.float32))), _fit_paths],
    "methods": [partial(_fit_by_methods, False), partial(_fit_by_methods, True), _stream_by_methods],
    "signals": [_filter_and_combine],
}


def run_job(part: str, number: int) -> None:
    """Run one job in a folder of its own. It takes over the process's working folder and output meanwhile."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
        JOBS[part][number]()
