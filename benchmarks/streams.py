"""Online learning against River and Vowpal Wabbit (pip install river vowpalwabbit pandas).

    python benchmarks/streams.py --elec2 elec.csv.gz --folder FOLDER

Elec2 is M. Harries's electricity market data, as a CSV whose target is `class`. The other streams come with River. A
250 MB file is written to FOLDER, and used again if it is there. Either option may be left out.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import vowpalwabbit
from made_files import made, timed
from river import datasets, linear_model, preprocessing

from talweg import online

DELAY = 48


class Wabbit:
    def __init__(self, classify, options):
        loss = "--loss_function logistic --link logistic" if classify else ""
        self.model = vowpalwabbit.Workspace(f"--quiet {loss} {options}")

    def predict_one(self, x):
        return self.model.predict(self.line(x))

    def predict_proba_one(self, x):
        return {True: self.predict_one(x)}

    def learn_one(self, x, y):
        self.model.learn(f"{2 * y - 1 if isinstance(y, bool) else y}{self.line(x)}")

    def line(self, x):
        return " | " + " ".join(f"c{j}:{value}" for j, value in enumerate(x.values()))


def river(classify):
    last = linear_model.LogisticRegression() if classify else linear_model.LinearRegression()
    return preprocessing.StandardScaler() | last


def row_by_row(model, rows, y, delay=0):
    found, classify = [], isinstance(y[0], bool)
    for i, row in enumerate(rows):
        found.append(model.predict_proba_one(row).get(True, 0.5) if classify else model.predict_one(row))
        if i >= delay:
            model.learn_one(rows[i - delay], y[i - delay])
    return np.array(found)


def compare(name, rows, y, delay=0):
    classify, line = isinstance(y[0], bool), []
    ours = online.Classifier() if classify else online.Regressor()
    models = {"Talweg": ours, "River": river(classify), "VW": Wabbit(classify, ""), "coin": Wabbit(classify, "--coin")}
    for who, model in models.items():
        found = row_by_row(model, rows, y, delay)
        losses = -np.log(np.maximum(np.where(y, found, 1 - found), 1e-15)) if classify else np.abs(found - y)
        line.append(f"{who} {losses.mean():.4f}")
    print(f"{name}, {'log loss' if classify else 'absolute error'}: {', '.join(line)}")


def seconds(work, times=3):
    def once():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return min(once() for _ in range(times))


def losses():
    for data in (datasets.Phishing(), datasets.Bananas(), datasets.TrumpApproval(), datasets.ChickWeights()):
        rows, y = zip(*data, strict=True)
        compare(type(data).__name__, rows, y)


def elec2(path):
    table = pd.read_csv(path)
    y = table.pop("class").to_numpy(bool)
    X, rows, labels = np.ascontiguousarray(table.to_numpy()), table.to_dict("records"), y.tolist()
    compare("Elec2", rows, labels)
    compare(f"Elec2 with labels {DELAY} rows late", rows, labels, DELAY)
    peer = seconds(lambda: row_by_row(river(True), rows, labels))
    print(f"River: {peer / len(y) * 1e6:.1f} µs a row")
    for way, taken in {
        "dicts": seconds(lambda: row_by_row(online.Classifier(), rows, labels)),
        "an array": seconds(lambda: online.Classifier().progressive(X, y)),
    }.items():
        print(f"Talweg on {way}: {taken / len(y) * 1e6:.2f} µs a row, {peer / taken:.1f}×")


def command(folder):
    path, small = made(folder, "train.vw", 250e6), made(folder, "small.vw", 1)
    stream = sys.executable, "-m", "talweg", "stream", "--json", "--optimizer"
    wabbit = sys.executable, "-m", "vowpalwabbit", "--loss_function=logistic", "-d", path
    report = subprocess.run(wabbit, capture_output=True, text=True, check=True)
    loss = float(re.search(r"average loss = (\S+)", report.stdout + report.stderr)[1])
    commands = {name: (*stream, name, path) for name in ("adagrad", "auto")}
    for name in commands:
        timed(*stream, name, small)  # compiles
    rounds = [[timed(*each) for each in (*commands.values(), (*wabbit, "--quiet"))] for _ in range(3)]
    *ours, peer = (statistics.median(run[1] for run in runs) for runs in zip(*rounds, strict=True))
    print(f"Vowpal Wabbit: {peer:.2f} s, progressive loss {loss:.4f}")
    for name, taken, (output, _, _) in zip(commands, ours, rounds[0], strict=False):
        loss = json.loads(output)["progressive_loss"]
        print(f"talweg stream --optimizer {name}: {taken:.2f} s, {peer / taken:.2f}×, progressive loss {loss:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--elec2")
    parser.add_argument("--folder")
    arguments = parser.parse_args()
    losses()
    if arguments.elec2:
        elec2(arguments.elec2)
    if arguments.folder:
        command(arguments.folder)
