"""How often the report accuses a model that is right, and how often it catches one that is wrong.

Run `python benchmarks/report_checks.py [RUNS]`. Each case is simulated afresh for each run.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import talweg

MISFIT, LEAK = "<dd>No: ", "Does a column leak?"


def table(random: np.random.Generator, rows: int) -> tuple[dict, np.ndarray]:
    """Correlated, skewed, whole and missing numbers and two categories, with a score that is linear in them."""
    a, b, c, d = random.normal(size=(4, rows))
    towns = random.zipf(1.5, rows) % 30
    columns = {
        "a": a,
        "b": 0.7 * a + 0.7 * b,
        "skewed": np.exp(c / 2),
        "whole": random.poisson(1, rows),
        "gaps": np.where(random.random(rows) < 0.1, np.nan, d),
        "town": np.char.add("t", towns.astype(str)),
        "kind": random.choice(["x", "y"], rows),
    }
    score = 0.5 * a - 0.3 * columns["b"] + 0.2 * columns["skewed"] + 0.3 * np.nan_to_num(columns["gaps"])
    return columns, score + random.normal(size=30)[towns] / 3


def normal(random, columns, score):
    return {"y": score + random.normal(size=len(score))}, {}


def heavy_and_uneven(random, columns, score):
    return {"y": score + columns["skewed"] * random.standard_t(3, len(score))}, {}


def two_classes(random, columns, score):
    return {"y": 2 * score - 2 > random.logistic(size=len(score))}, {}


def hinge(random, columns, score):
    return {"y": 2 * score > random.logistic(size=len(score))}, {"loss": "squared_hinge"}


def three_classes(random, columns, score):
    scores = np.column_stack([score, -score, columns["a"]]) + random.gumbel(size=(len(score), 3))
    return {"y": scores.argmax(axis=1)}, {"loss": "logistic"}


def overdispersed_claims(random, columns, score):
    years = random.uniform(0.05, 1, len(score))
    claims = random.poisson(years * np.exp(score - 2) * random.gamma(1, size=len(score)))
    return {"y": claims, "years": years}, {"loss": "poisson", "exposure": "years"}


def costs(random, columns, score):
    return {"y": np.exp(score) * random.gamma(0.5, size=len(score))}, {"loss": "gamma"}


def upper_quantile(random, columns, score):
    return normal(random, columns, score)[0], {"loss": "quantile", "quantile": 0.9}


def customers(random, columns, score):
    """Ten rows each, which share their luck and one column."""
    who = np.arange(len(score)) // 10
    luck, trait = random.normal(size=(2, who[-1] + 1))[:, who]
    return {"who": who, "trait": trait, "y": score + luck + random.normal(size=len(score))}, {"split_by": "who"}


def curved(random, columns, score):
    return normal(random, columns, score + 0.2 * columns["a"] ** 2)


def product(random, columns, score):
    return normal(random, columns, score + 0.3 * columns["a"] * (columns["kind"] == "x"))


def additive(random, columns, score):
    return normal(random, columns, score + np.sin(2 * columns["a"]))[0], {"model": "additive"}


RIGHT = normal, heavy_and_uneven, two_classes, hinge, three_classes, overdispersed_claims, costs, upper_quantile
RIGHT += customers, additive
WRONG = curved, product


def accusations(case: Callable, rows: int, holdout: float | None, runs: int) -> tuple[int, int]:
    """In how many runs the report says that the model does not fit, and in how many that a column may leak."""
    misfits = leaks = 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        for seed in range(runs):
            random = np.random.default_rng([seed, rows])
            columns, score = table(random, rows)
            more, options = case(random, columns, score)
            talweg.fit(columns | more, "y", holdout=holdout, report=path, errors="none", **options)
            page = path.read_text(encoding="utf-8")
            misfits += MISFIT in page
            leaks += LEAK in page
    return misfits, leaks


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 20
    settings = (1000, None), (5000, None), (5000, 0.3), (50_000, 0.3)
    print(f"Misfits/leaks in {runs} runs, by rows and holdout:", *settings)
    for case in (*RIGHT, *WRONG):
        found = (accusations(case, rows, holdout, runs) for rows, holdout in settings)
        print(
            f"{case.__name__:22}{'right' if case in RIGHT else 'wrong'}", *(f"{a:4}/{b}" for a, b in found), flush=True
        )
