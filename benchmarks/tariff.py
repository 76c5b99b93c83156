"""The manual's tariff recipe, judged by its SQL on policies that it never saw.

Run `python benchmarks/tariff.py freMTPL2freq.csv.gz`. It prints actual over expected claims in bands of two columns.
"""

import sqlite3
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import talweg

BANDS = {
    "DrivAge": [17, 20, 25, 30, 40, 50, 60, 70, 100],
    "BonusMalus": [49, 50, 55, 60, 65, 70, 80, 90, 100, 120, 230],
}

policies = pd.read_csv(sys.argv[1])
is_held_out = np.random.default_rng(0).random(len(policies)) < 0.2
train, test = policies[~is_held_out], policies[is_held_out].reset_index(drop=True)
model = talweg.fit(train, "ClaimNb", exposure="Exposure", loss="poisson", ignore="IDpol", model="additive")
with tempfile.TemporaryDirectory() as folder, sqlite3.connect(":memory:") as database:
    model.export(Path(folder, "tariff.sql"), dialect="sqlite")
    test.to_sql("data", database)
    test["expected"] = pd.read_sql(Path(folder, "tariff.sql").read_text(), database)["prediction"]
print(f"SQL differs from predict by at most {np.abs(test['expected'] - model.predict(test)).max():.1e}")
test["squared miss"] = (test["ClaimNb"] - test["expected"]) ** 2
for name, edges in BANDS.items():
    sums = test.groupby(pd.cut(test[name], edges), observed=True)[["ClaimNb", "expected", "squared miss"]].sum()
    ratio, error = sums["ClaimNb"] / sums["expected"], np.sqrt(sums["squared miss"]) / sums["expected"]
    print(pd.DataFrame({"claims": sums["ClaimNb"], "ratio": ratio, "error": error, "z": (ratio - 1) / error}).round(3))
