"""Parsing against scikit-learn, and a whole fit against Vowpal Wabbit (pip install vowpalwabbit).

    python benchmarks/sparse_text.py FOLDER

The files are written to FOLDER, and used again if they are there. Each time is the median of three.
"""

import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from made_files import made, timed
from sklearn.datasets import load_svmlight_file

import talweg
from talweg.io.options import ReadOptions
from talweg.io.sources import open_table

#: The default, about one over the number of rows (scikit-learn's default), and a tenth of that.
ALPHAS = 1e-4, 4e-6, 4e-7
VOWPAL = sys.executable, "-m", "vowpalwabbit", "--loss_function=logistic"


def speed(read, path):
    def once():
        began = time.perf_counter()
        read(str(path))
        return path.stat().st_size / 1e6 / (time.perf_counter() - began)

    return statistics.median(once() for _ in range(3))


def parse(path):
    return list(open_table(path, ReadOptions(), []).batches(["label"]))


def main(folder):
    train, test = made(folder, "train.vw", 250e6), made(folder, "test.vw", 30e6, seed=2)
    libsvm = made(folder, "parse.libsvm", 60e6)
    peer = speed(load_svmlight_file, libsvm)
    print(f"load_svmlight_file: {peer:.0f} MB/s")
    for path in libsvm, made(folder, "parse.vw", 60e6):
        ours = speed(parse, path)
        print(f"Talweg on {path.suffix}: {ours:.0f} MB/s, {ours / peer:.0f}×")

    theirs, models = Path(folder) / "model.vowpal", [Path(folder) / f"{alpha}.talweg" for alpha in ALPHAS]
    fit = sys.executable, "-m", "talweg", "fit", train
    commands = [(*fit, "--alpha", alpha, "-o", model) for alpha, model in zip(ALPHAS, models, strict=True)]
    timed(*commands[-1])  # compiles
    commands.append((*VOWPAL, "-d", train, "-c", "-k", "--passes=10", "--holdout_off", "--quiet", "-f", theirs))
    rounds = [[timed(*command)[1] for command in commands] for _ in range(3)]
    *ours, peer = map(statistics.median, zip(*rounds, strict=True))
    report = subprocess.run([*VOWPAL, "-t", "-i", theirs, "-d", test], capture_output=True, text=True, check=True)
    loss = float(re.search(r"average loss = (\S+)", report.stdout + report.stderr)[1])
    print(f"Vowpal Wabbit: {peer:.1f} s, test loss {loss:.4f}")
    for alpha, seconds, model in zip(ALPHAS, ours, map(talweg.load, models), strict=True):
        loss = model.evaluate(test)["loss"]
        print(f"Talweg, alpha {alpha:g}: {seconds:.1f} s, test loss {loss:.4f}. {model.result.message}")


if __name__ == "__main__":
    main(*sys.argv[1:])
