"""From a CSV file to a saved logistic model, start-up included, beside Arrow's bare read and two usual pipelines.

    python benchmarks/whole_job.py FOLDER [--table events levels floats decimals text] [--megabytes 400]
    python benchmarks/whole_job.py FOLDER --csv FILE --target COLUMN [--categorical A,B] [--text C]

Generated files are written to FOLDER, and used again if they are there. Every pipeline standardises the numbers, makes
an indicator of each category, and minimises the mean log loss under the same ridge penalty, to its own default
tolerance. A date becomes its year, as a number, and its month, weekday and hour. Text becomes hashed words and pairs of
words, but glum has no such step and leaves it out. Both peers use L-BFGS, as their Newton solvers are slower on
thousands of features, and glum fits on one thread. The log loss is on the same rows, and is worked out after the clock
has stopped. Peak memory needs Linux.
"""

import argparse
import itertools
import json
import pickle
import sys
from pathlib import Path

from made_files import timed

ALPHA = 1e-4
PART_ROWS = 100_000
CALENDAR_PARTS = ("month", "weekday", "hour")
#: The generated tables, each with its columns of free text.
TABLES = {"events": "", "levels": "", "floats": "", "decimals": "", "text": "note"}


def generated_part(kind, rng):
    """Some rows, whose label follows a logistic model of all the columns."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    truth, columns, score = np.random.default_rng(1), {}, np.zeros(PART_ROWS)

    def number(values):
        score[:] += truth.normal(0, 0.3) * (values - values.mean()) / values.std()
        columns[f"x{len(columns)}"] = values

    def drawn(levels, prefix):
        """By Zipf's law."""
        codes = ((levels + 1) ** rng.random(PART_ROWS)).astype(int) - 1
        score[:] += truth.normal(0, 0.3, levels)[codes]
        return pc.binary_join_element_wise(prefix, pa.array(codes).cast(pa.string()), "")

    for levels in {"events": (3, 20, 100, 4000), "levels": (10, 1000, 9000, 50_000, 500_000)}.get(kind, (5, 50)):
        columns[f"of{levels}"] = drawn(levels, "level_")
    if kind == "events":
        hours = np.datetime64("2024-01-01T00:00:00") + 3600 * rng.integers(8760, size=PART_ROWS)
        columns["when"] = hours
    if kind == "text":
        columns["note"] = pc.binary_join_element_wise(*(drawn(2000, "word") for _ in range(10)), " ")
    for _ in range({"events": 10, "floats": 20, "decimals": 40}.get(kind, 3)):
        values = rng.normal(size=PART_ROWS)
        number(values if kind == "floats" else np.round(300 * values) / (100 if kind == "decimals" else 1))
    return pa.table(columns | {"y": (score > rng.logistic(size=PART_ROWS)).astype(int)})


def generate(path, kind, size):
    import numpy as np
    import pyarrow.csv

    rng = np.random.default_rng(0)
    with open(f"{path}.part", "wb") as file:
        for part in itertools.takewhile(lambda _: file.tell() < float(size), itertools.count()):
            options = pyarrow.csv.WriteOptions(include_header=part == 0, quoting_style="none")
            pyarrow.csv.write_csv(generated_part(kind, rng), file, options)
    Path(f"{path}.part").rename(path)


def to_parquet(path, output):
    import pyarrow.csv
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.csv.read_csv(path), output)


def with_scikit_learn(path, output, target, categorical, text, scoring=""):
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    X = pd.read_csv(path, engine="pyarrow")
    y, words, categories = X.pop(target), names(text), names(categorical)
    for name in X.select_dtypes(["datetime", "datetimetz"]):
        when = X.pop(name).dt
        X[f"{name} year"] = when.year
        for part in CALENDAR_PARTS:
            X[f"{name} {part}"] = getattr(when, part)
            categories.append(f"{name} {part}")
    if scoring:
        return print_loss(y == y.max(), pickle.loads(Path(output).read_bytes()).predict_proba(X)[:, 1])
    numbers = [name for name in X.select_dtypes("number") if name not in categories]
    features = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), [name for name in X if name not in numbers + words]),
        *(
            (HashingVectorizer(ngram_range=(1, 2), binary=True, norm=None, alternate_sign=False), name)
            for name in words
        ),
    )
    model = make_pipeline(features, LogisticRegression(C=1 / (ALPHA * len(y)), max_iter=1000)).fit(X, y)
    Path(output).write_bytes(pickle.dumps(model))


def with_glum(path, output, target, categorical, text, scoring=""):
    import polars as pl
    from glum import GeneralizedLinearRegressor
    from threadpoolctl import threadpool_limits

    table = pl.read_csv(path, infer_schema_length=1000, try_parse_dates=True).drop(names(text))
    y, X = table[target].rank("dense").to_numpy() - 1.0, table.drop(target)
    for name in [column.name for column in X if column.dtype == pl.Datetime]:
        when = X[name].dt
        parts = {f"{name} {part}": getattr(when, part)().cast(pl.String) for part in CALENDAR_PARTS}
        X = X.with_columns(when.year().alias(name), **parts)
    X = X.select(
        ((column - column.mean()) / (column.std() or 1.0)).fill_null(0)
        if column.dtype.is_numeric() and column.name not in names(categorical)
        else column.cast(pl.String).fill_null("").cast(pl.Categorical(column.name))
        for column in X
    ).to_pandas()  # glum cannot predict from the categories of Polars 2
    if scoring:
        return print_loss(y == 1, pickle.loads(Path(output).read_bytes()).predict(X))
    model = GeneralizedLinearRegressor(family="binomial", alpha=ALPHA, l1_ratio=0, solver="lbfgs", max_iter=1000)
    with threadpool_limits(1):  # where cores are shared, its threads wait for each other at many times the cost
        Path(output).write_bytes(pickle.dumps(model.fit(X, y)))


def print_loss(is_positive, probability):
    import numpy as np

    print(json.dumps({"loss": -np.log(np.where(is_positive, probability, 1 - probability)).mean()}))


#: What runs in a process of its own, so that this one stays small: a child's peak memory starts from its parent's.
STEPS = {step.__name__: step for step in (generate, to_parquet, with_scikit_learn, with_glum)}


def names(text):
    return text.split(",") if text else []


def compare(folder, path, target, categorical, text, only, runs):
    parquet, model = folder / f"{path.stem}.parquet", folder / "model"
    if not parquet.exists():
        timed(sys.executable, __file__, "to_parquet", path, parquet)
    options = ["--target", target, "--alpha", ALPHA, "-o", model]
    options += [f"--{flag}={value}" for flag, value in (("categorical", categorical), ("text", text)) if value]
    jobs = {
        "Arrow, reading only": ["-c", "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])", path],
        "`talweg fit`": ["-m", "talweg", "fit", path, *options],
        "`talweg fit --memory 512MB`": ["-m", "talweg", "fit", path, *options, "--memory", "512MB"],
        "`talweg fit` on Parquet": ["-m", "talweg", "fit", parquet, *options],
        "`talweg predict`": ["-m", "talweg", "predict", model, path, "-o", folder / "predictions.csv"],
        "`talweg evaluate`": ["-m", "talweg", "evaluate", model, path],
    }
    scoring = {name: ["-m", "talweg", "evaluate", model, path, "--json"] for name in jobs if "talweg fit" in name}
    for name, step in (("pandas and scikit-learn", "with_scikit_learn"), ("Polars and glum", "with_glum")):
        jobs[name] = [__file__, step, path, folder / "peer.pickle", target, categorical, text]
        scoring[name] = [*jobs[name], "scoring"]
    size, reading = path.stat().st_size / 1e6, 0.0
    print(f"\n| {path.name}, {size:,.0f} MB | Seconds | Over Arrow's | Peak memory | Over the file | Log loss |")
    print("|---|---|---|---|---|---|")
    for name, command in jobs.items():
        if reading and only and not any(word in name for word in only):
            continue
        seconds, peak = min(timed(sys.executable, *command)[1:] for _ in range(runs))
        reading = reading or seconds
        loss = f"{json.loads(timed(sys.executable, *scoring[name])[0])['loss']:.5f}" if name in scoring else ""
        costs = f"{seconds:.1f} | {seconds / reading:.1f} | {peak:,.0f} MB | {peak / size:.1f}"
        print(f"| {name} | {costs} | {loss} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--table", nargs="+", choices=TABLES, default=["events"])
    parser.add_argument("--megabytes", type=int, default=400)
    parser.add_argument("--csv", type=Path)
    parser.add_argument("--target", default="y")
    parser.add_argument("--categorical", default="")
    parser.add_argument("--text", default="")
    parser.add_argument("--runs", type=int, default=2, help="the quickest counts, so that none waits for the compiler")
    parser.add_argument("--only", nargs="+", help="run the jobs whose names have one of these words, such as talweg")
    given = parser.parse_args()
    if given.csv:
        compare(given.folder, given.csv, given.target, given.categorical, given.text, given.only, given.runs)
        return
    for kind in given.table:
        path = given.folder / f"{kind}{given.megabytes}.csv"
        if not path.exists():
            timed(sys.executable, __file__, "generate", path, kind, given.megabytes * 1e6)
        compare(given.folder, path, "y", "", TABLES[kind], given.only, given.runs)


if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1] in STEPS:
        STEPS[sys.argv[1]](*sys.argv[2:])
    else:
        main()
