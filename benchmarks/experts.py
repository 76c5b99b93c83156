"""Forecasts from five pollsters beside River's exponential weights, and rounds a second on made-up losses.

    python benchmarks/experts.py trump_approval.csv[.gz]

The file is FiveThirtyEight's approval ratings as River ships them: a date, their average, and a column a pollster.
"""

import sys
import time

import numpy as np
import pandas as pd
from river import base, ensemble, optim

from talweg.experts import FixedShare, Forecaster, Hedge, WeightedMajority


class Column(base.Regressor):
    def __init__(self, index):
        self.index = index

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.index]


def by_river(polls, truth):
    model = ensemble.EWARegressor([Column(i) for i in range(polls.shape[1])], optim.losses.Squared())
    model.weights = [1 / polls.shape[1]] * polls.shape[1]  # it starts from their sum, not their mean
    for row, y in zip(polls, truth, strict=True):
        yield model.predict_one(dict(enumerate(row)))
        model.learn_one(dict(enumerate(row)), y)


def main(path):
    table = pd.read_csv(path).to_numpy()
    truth, polls, n = table[:, 1], table[:, 2:], table.shape[1] - 2
    losses = (polls - truth[:, None]) ** 2
    forecasts = {
        "The best pollster in hindsight": polls[:, losses.sum(axis=0).argmin()],
        "Their plain mean": polls.mean(axis=1),
        "River's `EWARegressor`": np.fromiter(by_river(polls, truth), float),
        "`Hedge` on their squared errors": (Hedge(n).run(losses).probabilities * polls).sum(axis=1),
        f"`Forecaster({n})`": Forecaster(n).run(polls, truth).forecast,
        f"`Forecaster(FixedShare({n}))`": Forecaster(FixedShare(n)).run(polls, truth).forecast,
    }
    for name, forecast in forecasts.items():
        print(f"| {name} | {np.sqrt(np.mean((forecast - truth) ** 2)):.3f} |")
    losses = np.random.default_rng(0).random((1_000_000, 10))
    for kind in (Hedge, FixedShare, WeightedMajority):
        learner, began = kind(10), time.perf_counter()
        learner.update(losses)
        whole, began = time.perf_counter() - began, time.perf_counter()
        for row in losses[:10_000]:
            learner.update(row)
        print(f"{kind.__name__}: {1 / whole:.1f} M rounds a second, {10 / (time.perf_counter() - began):.0f} k singly")


if __name__ == "__main__":
    main(*sys.argv[1:])
