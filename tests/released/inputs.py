"""The synthetic rows behind the fixtures. They are stored, so they do not depend on NumPy's random streams."""

import csv
import json
from functools import cache
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "format1" / "inputs"
ROWS = 160
#: Objects that learn row by row are stored after this many rows, and then given the rest.
SEEN = 100
#: The rows whose predictions are recorded: enough to meet every category, and few enough to keep the records small.
SHOWN = slice(0, None, 13)
FEATURES = ("income", "area", "age", "town", "postcode", "opened", "memo", "member")
ROLES = ("importance", "years", "baseline")
TARGETS = ("price", "cost", "claims", "spend", "churn", "grade")


@cache
def records():
    with open(FOLDER / "table.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def column(name):
    values = np.array([row[name] for row in records()])
    return values if name in ("churn", "grade") else values.astype(float)


def matrix():
    """Three dense columns of about unit scale."""
    return np.column_stack([np.log(column("area")) - 3, (column("age") - 45) / 15, column("years") - 1])


def dicts():
    """Rows for the online models, with gaps, categories and truth values."""
    return [
        {
            "income": float(row["income"]) if row["income"] else None,
            "area": float(row["area"]),
            "town": row["town"],
            "member": row["member"] == "true",
        }
        for row in records()
    ]


def write():
    """Generate the rows, and write them in every format."""
    rng = np.random.default_rng(0)
    income, area = rng.normal(size=ROWS).round(2), rng.lognormal(3, 0.6, ROWS).round(1)
    age, town, years = rng.integers(18, 75, ROWS), rng.integers(3, size=ROWS), rng.uniform(0.3, 2, ROWS).round(2)
    memo = [" ".join(rng.choice(["red", "green", "café", "tiny"], 2, replace=False)) for _ in range(ROWS)]
    score = 0.6 * income + 0.7 * (np.log(area) - 3) + (age - 45) / 40 + 0.4 * (town - 1)
    claims = rng.poisson(years * np.exp(score / 2))
    columns = {
        "income": ["" if i % 11 == 2 else value for i, value in enumerate(income.tolist())],
        "area": area,
        "age": age,
        "town": np.array(["Lyon", "Nîmes", "Oslo"])[town],
        "postcode": [f"k{k}" for k in rng.integers(12, size=ROWS)],
        "opened": [f"{2020 + i % 4}-0{1 + i % 3}-{1 + i % 28:02}T{9 + i % 2 * 6:02}:30:00" for i in range(ROWS)],
        "memo": memo,
        "member": rng.choice(["true", "false"], ROWS),
        "importance": rng.integers(1, 4, ROWS),
        "years": years,
        "baseline": rng.normal(0, 0.2, ROWS).round(2),
        "price": (50 + 10 * score + 4 * rng.standard_t(4, ROWS)).round(2),
        "cost": (0.01 + rng.gamma(3, np.exp(score / 2))).round(2),
        "claims": claims,
        "spend": rng.gamma(2 * claims, 1.5).round(2),
        "churn": np.where(2 * score + rng.logistic(size=ROWS) > 0, "left", "stayed"),
        "grade": np.array(["bronze", "silver", "gold"])[np.digitize(score + rng.normal(0, 0.7, ROWS), [-0.5, 0.5])],
    }
    cells = zip(*(np.array(each, object).tolist() for each in columns.values()), strict=True)
    rows = [dict(zip(columns, each, strict=True)) for each in cells]
    files = {
        "table.csv": [",".join(columns), *(",".join(map(str, row.values())) for row in rows)],
        "european.txt": ["Exported rows", "From a spreadsheet", *map(_european, rows)],
        "table.jsonl": [json.dumps({"user": {"age": r["age"], "town": r["town"]}, "price": r["price"]}) for r in rows],
        "table.svm": [f"{r['claims']} 1:{r['area'] / 20:.3f} {2 + r['age'] // 20}:1" for r in rows],
        "table.vw": list(map(_vowpal, rows)),
    }
    FOLDER.mkdir(parents=True)
    for name, lines in files.items():
        encoding = "latin-1" if name == "european.txt" else "utf-8"
        (FOLDER / name).write_bytes("".join(line + "\n" for line in lines).encode(encoding))


def _european(row):
    income, price = (str(row[name]).replace(".", ",") or "-" for name in ("income", "price"))
    return ";".join([income, f"'{row['town']}'", "/".join(reversed(row["opened"][:10].split("-"))), price])


def _vowpal(row):
    head = f"{1 if row['churn'] == 'left' else -1} {row['importance']} {row['baseline']}"
    return f"{head} |n area:{row['area'] / 20:.3f} |t {row['memo']} |p {row['town']}"
