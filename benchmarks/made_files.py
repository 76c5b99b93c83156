"""Large seeded files for the benchmarks of reading, and a way to time a command on them."""

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

FEATURES, PER_ROW = 50_000, 70


def made(folder, name, size, seed=0):
    """The file, written by another process so that this one stays small. Its suffix chooses its content."""
    path = Path(folder) / name
    if not path.exists():
        subprocess.run([sys.executable, __file__, f"{path}.part", path.suffix, str(size), str(seed)], check=True)
        os.rename(f"{path}.part", path)
    return path


def timed(*command):
    """Standard output, seconds, and peak resident memory in MB (Linux)."""
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return output, time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def table(rng, label, first):
    """40 correlated numbers in all sorts of units and 5 columns of categories, all with one label."""
    fixed, n = np.random.default_rng(1), 50_000
    mixing, shift = np.eye(40) + fixed.normal(0, 0.2, (40, 40)), fixed.normal(0, 0.25, 40)
    X = np.rint(((rng.normal(size=(n, 40)) + label * shift) @ mixing + 3) * 1e5) / 10.0 ** fixed.integers(0, 7, 40)
    columns = {f"x{j}": X[:, j] for j in range(40)}
    for levels in (3, 10, 30, 100, 300):
        chance = fixed.dirichlet(np.ones(levels)) * np.exp(label * fixed.normal(0, 0.3, levels))
        names = pa.array([f"k{i}" for i in range(levels)])
        columns[f"of{levels}"] = names.take(rng.choice(levels, n, p=chance / chance.sum()))
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=first, quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns | {"y": np.full(n, label)}), sink, options)
    return sink.getvalue()


def documents(rng, namespace):
    """Rows of unit length whose features follow Zipf's law, as words do, with labels from a logistic model."""
    n, truth = 20_000, np.random.default_rng(1).normal(0, 4, FEATURES + 1)
    index = np.sort((10 * (FEATURES / 10) ** rng.random((n, PER_ROW))).astype(int) - 9, axis=1)
    values = np.log(index + 2) * rng.uniform(0.5, 1.5, index.shape) * (np.diff(index, prepend=0) > 0)
    values = np.round(values / np.linalg.norm(values, axis=1, keepdims=True), 6)
    labels = np.where((values * truth[index]).sum(axis=1) > rng.logistic(size=n), "1", "-1")
    kept = values > 0
    pairs = pc.binary_join_element_wise(*(pa.array(each[kept]).cast(pa.string()) for each in (index, values)), ":")
    rows = pc.binary_join(pa.ListArray.from_arrays(np.append(0, kept.sum(axis=1).cumsum()), pairs), " ")
    return "".join(f"{y} {namespace}{row}\n" for y, row in zip(labels, rows.to_pylist(), strict=True)).encode()


def write(path, suffix, size, seed):
    rng = np.random.default_rng(seed)
    with open(path, "wb") as file:
        for step in itertools.takewhile(lambda _: file.tell() < size, itertools.count()):
            if suffix == ".csv":  # sorted by label
                file.write(table(rng, int(file.tell() > size / 2), step == 0))
            else:
                file.write(documents(rng, "|f " if suffix == ".vw" else ""))


if __name__ == "__main__":
    write(sys.argv[1], sys.argv[2], float(sys.argv[3]), int(sys.argv[4]))
