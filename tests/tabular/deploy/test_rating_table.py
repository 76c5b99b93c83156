"""The rating table is enough to work out a prediction, by the rules that the manual gives."""

import csv
import math
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import pytest
from deployed_models import ODD, OPTIONS, fitted, hard_rows

import talweg


def read(model, folder):
    model.export(folder / "rates.csv")
    with open(folder / "rates.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def shares(sides, cell):
    """For each (kind, level) on one side of a term, how much of its effect a cell gets."""
    if cell is None or cell != cell or cell in (-999, "", "NA", "?", "-999"):
        return {("missing", "(missing)"): 1.0}
    if isinstance(cell, datetime):
        year = {side: cell.year - float(side[1]) for side in sides if side[0] == "year slope"}
        parts = {"month": f"{cell:%B}", "weekday": f"{cell:%A}", "hour": str(cell.hour)}
        return year | dict.fromkeys([*parts.items(), ("year and month", f"{cell:%Y %B}")], 1.0)
    kind = sides[0][0]
    scale = {"log": np.log, "log1p": np.log1p}.get(kind.split()[0], lambda x: x)
    own = [side for side in sides if side[0] == kind]
    if kind.endswith("slope"):
        return {own[0]: scale(cell) - scale(float(own[0][1]))}
    if kind.endswith("knot"):
        knots = scale(np.array([float(level) for _, level in own]))
        return {side: np.interp(scale(cell), knots, unit) for side, unit in zip(own, np.eye(len(own)), strict=True)}
    if kind == "up to":
        ranges = sorted((side for side in sides if side[0] in ("up to", "above")), key=lambda side: float(side[1]))
        return {next(side for side in ranges if side[0] == "above" or cell <= float(side[1])): 1.0}
    level = "level", str(cell).lower() if isinstance(cell, bool) else str(cell).replace("=1+1", "'=1+1")
    return {level if level in sides else ("unseen", "(unseen)"): 1.0}


def by_hand(lines, row):
    terms = defaultdict(list)
    for line in lines:
        terms[line["term"]].append(line)
    score = 0.0
    for term, own in terms.items():
        if own[0]["kind"] in ("base", "offset", "exposure"):
            score += {"offset": row.get(term), "exposure": 0.0}.get(own[0]["kind"], float(own[0]["effect"] or 0))
            continue
        weights = np.ones(len(own))
        for name, prefix in zip(term.split(" × "), ("", "second_"), strict=False):
            sides = [(line[f"{prefix}kind"], line[f"{prefix}level"]) for line in own]
            found = shares(list(dict.fromkeys(sides)), row[name if name in row else name.split()[0]])
            weights *= [found.get(side, 0.0) for side in sides]
        score += weights @ [float(line["effect"]) for line in own]
    return score


@pytest.mark.parametrize("name", OPTIONS)
def test_the_table_gives_the_scores(name, tmp_path):
    model, columns = fitted(name), hard_rows()
    columns[ODD][36:47] = ["Turin"] * 11  # the table lists each level in one spelling
    lines, rows = (
        read(model, tmp_path),
        [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)],
    )
    scores = np.concatenate([scores for _, scores in model.scored(model.open(columns))])
    for label, expected in zip(model.classes if scores.shape[1] > 1 else [None], scores.T, strict=True):
        own = [line for line in lines if line.get("class") == label]
        np.testing.assert_allclose([by_hand(own, row) for row in rows], expected, rtol=1e-9, atol=1e-9)


def test_a_tariff_has_multipliers_that_are_ratios_of_rates(tmp_path):
    data = {"area": ["a", "a", "b", "b"], "years": [1.0, 3.0, 1.0, 1.0], "claims": [1, 1, 2, 1]}
    model = talweg.fit(data, "claims", loss="poisson", exposure="years", alpha=0, reference={"area": "a"})
    found = {(line["term"], line["level"]): line["multiplier"] for line in read(model, tmp_path)}
    assert found.pop(("years", "")) == ""
    expected = {("(intercept)", ""): 0.5, ("area", "b"): 3.0} | {
        ("area", each): 1.0 for each in ("a", "(missing)", "(unseen)")
    }
    assert {key: float(value) for key, value in found.items()} == pytest.approx(expected)
    assert "multiplier" not in read(fitted("products"), tmp_path)[0]


def test_dates_of_less_than_a_year(tmp_path):
    days = [datetime(2021, 11, 1) + timedelta(days=i) for i in range(120)]
    model = talweg.fit({"when": days, "y": [math.sin(i / 20) for i in range(120)]}, "y")
    new, lines = [datetime(2020, 1, 1) + timedelta(days=17 * i) for i in range(80)], read(model, tmp_path)
    np.testing.assert_allclose([by_hand(lines, {"when": each}) for each in new], model.predict({"when": new}))


def test_rare_levels_of_a_pair_share_their_lines(tmp_path):
    random = np.random.default_rng(0)
    shop, open_late = random.zipf(1.3, 4000) % 300, random.random(4000) < 0.5
    data = {
        "shop": [f"s{each}" for each in shop],
        "late": open_late,
        "y": (shop % 2) * open_late + random.normal(size=4000),
    }
    model = talweg.fit(data, "y", model="additive", interact="shop:late", pairs=0)
    lines = [line for line in read(model, tmp_path) if line.get("second_level", "") in ("", "true")]
    effect = {(line["term"], line["level"]): float(line["effect"]) for line in lines}
    shops = sorted(set(data["shop"]))
    pair = [effect.get(("shop × late", each), effect["shop × late", "(other)"]) for each in shops]
    scores = (
        np.array([effect["shop", each] for each in shops]) + pair + effect["late", "true"] + effect["(intercept)", ""]
    )
    np.testing.assert_allclose(scores, model.predict({"shop": shops, "late": [True] * len(shops)}))
    assert sum(line["term"] == "shop × late" for line in lines) < len(shops) / 2


def test_no_cell_is_a_formula(tmp_path):
    data = {"=name()": ["=1+1", "@sum(1)", "-2+3", "+x"] * 3, "y": ["=a", "-b()", "@c"] * 4}
    cells = {cell for line in read(talweg.fit(data, "y"), tmp_path) for key, cell in line.items() if key != "effect"}
    assert {"'=name()", "'=1+1", "'@sum(1)", "'-2+3", "'+x", "'=a"} <= cells
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
