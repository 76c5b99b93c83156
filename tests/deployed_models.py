"""Models with every kind of term, and rows that are hard for them, for the tests of exports and of single rows."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pyarrow as pa

import talweg

ODD = 'it\'s "odd"; --'
TOWNS = [
    "Oslo",
    "oslo",
    "O'Neil",
    'say "hi"',
    "café",
    "a\\b",
    "50%",
    "two\nlines",
    "=1+1",
    "'; DROP TABLE data; --",
    None,
]
NEW_TOWNS = ["Turin", " Oslo ", "\tO'Neil\u00a0", "cafe\u0301", "OSLO", "NA", "?", "", "  ", "Oslo" + " " * 30, "-999"]


def table(rows, seed):
    random = np.random.default_rng(seed)
    age, income = random.integers(18, 80, rows) * 1.0, np.round(random.lognormal(1, 1, rows), 1) + 0.1
    town, grade = random.integers(len(TOWNS), size=rows), random.integers(1, 6, rows)
    hours = random.integers(3 * 365 * 24, size=rows)
    member, visits = random.random(rows) < 0.4, random.poisson(2, rows) * 1.0
    signal = np.sin(age / 9) + 0.3 * np.log(income) * (town % 3) - 0.2 * grade + 0.5 * member * (age > 40)
    signal += 0.4 * np.sin(hours / 1400) + 0.3 * (hours % 24 > 12) * (grade > 2) + 0.1 * visits + hours / 40_000
    noisy, years = signal + 0.3 * random.normal(size=rows), random.uniform(0.1, 2, rows)
    return {
        "age": [None if i % 17 == 0 else each for i, each in enumerate(age.tolist())],
        "income": income.tolist(),
        "visits": visits.tolist(),
        ODD: [TOWNS[i] for i in town],
        "grade": grade.tolist(),
        "member": member.tolist(),
        "opened": [
            None if i % 29 == 0 else datetime(2019, 2, 1) + timedelta(hours=int(h)) for i, h in enumerate(hours)
        ],
        "years": years.tolist(),
        "base": random.normal(0, 0.1, rows).tolist(),
        "price": noisy.tolist(),
        "claims": random.poisson(years * np.exp(signal / 2)).tolist(),
        "share": (1 / (1 + np.exp(-noisy))).tolist(),
        "bought": (noisy > 0.5).tolist(),
        "size": [["it's small", "mid", '"big"'][i] for i in np.digitize(noisy, [0, 1])],
    }


def hard_rows():
    """Ordinary rows, in which each column also has missing, unseen and far values."""
    rows = table(150, seed=1)
    hard = {
        "age": [None, float("nan"), -999.0, -50.0, 1e3, 18.0, 25.0, 65.0, 79.0, 25.000000000000004],
        "income": [None, 1e-9, 1e4, -999.0, float("nan")],
        "visits": [None, 0.0, 1e-20, 400.0],
        ODD: NEW_TOWNS,
        "grade": [None, 99, -999, 0],
        "member": [None],
        "opened": [None, datetime(1900, 2, 28, 23), datetime(2000, 2, 29), datetime(2040, 12, 31, 23, 59, 59, 5)],
        "years": [0.0, 50.0],
    }
    for place, (name, cells) in enumerate(hard.items()):
        rows[name][12 * place : 12 * place + len(cells)] = cells
        rows[name][-1] = cells[0]
    return rows


COMMON = {"categorical": "grade", "log": ["income", "visits"], "na": "-999"}
PRODUCTS = ["age:age", ("income", ODD), "grade:member", "opened:grade", "age:visits"]
PAIRS = ["age:member", ("income", ODD), "opened:grade"]
OPTIONS = {
    "products": {"target": "price", "interact": PRODUCTS, "offset": "base"},
    "tariff": {"target": "claims", "loss": "poisson", "exposure": "years", "alpha": 0, "bins": {"age": [25, 40.1, 65]}},
    "exposure as offset": {"target": "claims", "loss": "negative_binomial", "exposure": "years", "offset": "base"},
    "proportion": {"target": "share", "loss": "binomial", "bins": "age", "interact": "age:grade"},
    "threshold": {"target": "bought", "threshold": 0.8},
    "hinge": {"target": "size", "loss": "squared_hinge"},
    "classes": {"target": "size", "interact": "age:grade"},
    "nothing matters": {"target": "price", "alpha": 100, "l1_ratio": 1},
    "additive": {"target": "price", "model": "additive", "interact": PAIRS, "pairs": 2},
    "additive tariff": {
        "target": "claims",
        "model": "additive",
        "loss": "poisson",
        "exposure": "years",
        "bins": {"age": [25, 65]},
        "linear": "income",
        "interact": "age:income",
        "pairs": 0,
    },
    "additive classes": {"target": "size", "model": "additive", "interact": "age:member", "pairs": 0},
}


@cache
def fitted(name):
    options = OPTIONS[name]
    others = {"years", "base", "price", "claims", "share", "bought", "size"}
    unused = others - {options.get(role) for role in ("target", "exposure", "offset")}
    return talweg.fit(pa.table(table(2000, seed=0)), ignore=sorted(unused), errors="none", **COMMON, **options)


def assert_predicts(found, model, columns, tolerance=1e-10):
    """The outputs are those of `predict` and `predict_proba`."""
    expected, chances = model.predict(columns), model.target.predicts_probabilities
    assert list(found) == ["prediction", *(f"p_{label}" for label in model.classes if chances)]
    if not model.classes:
        np.testing.assert_allclose(np.array(found["prediction"], float), expected, rtol=tolerance, atol=tolerance)
        return
    assert found["prediction"] == expected.tolist()
    if chances:
        given = np.array(list(found.values())[1:], float).T
        np.testing.assert_allclose(given, model.predict_proba(columns), rtol=10 * tolerance, atol=1e-290)
