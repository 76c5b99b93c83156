"""One table, saved in many ways at random, gives one model and one set of predictions."""

import csv
import gzip
import io
from datetime import datetime, timedelta

import numpy as np
import pytest

import talweg
from talweg.cli import main
from talweg.io import delimited, streaming
from talweg.tabular.store import joining

ROWS = 90
DAYS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%m/%d/%y", "%Y/%m/%d"]
CLOCKS = [" %H:%M", " %H:%M:%S", " %I:%M %p"]
#: The decimal mark, and what groups thousands.
MARKS = [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " "), (",", "\xa0")]
CURRENCIES = ["{}", "${}", "{} €", "CHF {}", "£ {}"]
NEGATIVES = ["-{}", "−{}", "({})", "{}-"]
ABOVE = [[], [["Sales by town"], []], [["# exported on 2024-01-31"], ["# by the shop"]], [["Year", "2024"], []]]
BELOW = [[], [[], ["Source: the shop, 2024"]], [["* provisional"]], [["-" * 20]]]


def table(seed):
    random = np.random.default_rng(seed)
    start = datetime(2023, 1, 1)
    return {
        "when": [start + timedelta(minutes=int(each)) for each in np.sort(random.integers(0, 10**6, ROWS))],
        "town": random.choice(["Ely", "Lyon, 2e", "Köln"], ROWS).tolist(),
        "age": random.choice(["<18", "18-64", "65+"], ROWS).tolist(),
        "children": random.choice(["0", "1", "2", "3+"], ROWS).tolist(),
        "amount": [None if i % 17 == 5 else each for i, each in enumerate((random.normal(size=ROWS) * 4e3).round(2))],
        "rate": (random.integers(0, 1000, ROWS) / 1000).tolist(),
        "visits": random.integers(0, 30_000, ROWS).tolist(),
        "y": (random.normal(size=ROWS) * 2e3).round(2).tolist(),
    }


class Style:
    """One way to save a table. The clean one has no generator."""

    def __init__(self, random=None):
        def pick(options):
            return options[random.integers(len(options)) if random else 0]

        self.date = pick(DAYS) + pick(CLOCKS)
        self.decimal, self.group = pick(MARKS)
        self.currency, self.negative, self.has_percent = pick(CURRENCIES), pick(NEGATIVES), pick([False, True])
        self.above, self.below, self.is_padded = pick(ABOVE), pick(BELOW), pick([False, True])
        self.sep, self.end, self.missing = pick(",;\t|"), pick(["\n", "\r\n"]), pick(["", "NA", "n/a"])
        self.quoting, self.suffix = pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), pick([".csv", ".txt", ".csv.gz"])
        self.has_hint = pick([False, False, True])

    def number(self, value, places, unit="{}"):
        if value is None:
            return self.missing
        text = unit.format(f"{abs(value):,.{places}f}".translate({44: self.group, 46: self.decimal}))
        return self.negative.format(text) if value < 0 else text

    def cell(self, name, value):
        if name == "rate":
            return self.number(100 * value, 1, "{}%") if self.has_percent else self.number(value, 3)
        if name in ("amount", "y"):
            return self.number(value, 2, self.currency)
        return value.strftime(self.date) if name == "when" else self.number(value, 0) if name == "visits" else value

    def save(self, columns, stem, rows=slice(None)):
        cells = [[self.cell(name, value) for value in values[rows]] for name, values in columns.items()]
        above, below = (
            [row + [""] * (len(cells) - len(row)) * self.is_padded for row in part] for part in (self.above, self.below)
        )
        text = io.StringIO()
        text.write(f"sep={self.sep}{self.end}" * self.has_hint)
        writer = csv.writer(text, delimiter=self.sep, lineterminator=self.end, quoting=self.quoting)
        writer.writerows([*above, list(columns), *zip(*cells, strict=True), *below])
        path, content = stem.with_suffix(self.suffix), text.getvalue().encode()
        path.write_bytes(gzip.compress(content) if self.suffix.endswith("gz") else content)
        return path


@pytest.fixture(params=range(40))
def saved(request, tmp_path, monkeypatch):
    """The columns, a style, and the files in that style and in the clean one. Some are read in many batches."""
    if request.param % 2:
        monkeypatch.setattr(delimited.DelimitedTable, "_block_bytes", 2**10)
        monkeypatch.setattr(joining, "JOINED_ROWS", 20)
        monkeypatch.setattr(streaming, "CHUNK_BYTES", 2**12)
    columns, style = table(request.param), Style(np.random.default_rng(request.param))
    return columns, style, style.save(columns, tmp_path / "saved"), Style().save(columns, tmp_path / "clean")


def test_a_fit_and_its_predictions(saved, tmp_path):
    columns, style, path, clean_path = saved
    clean = talweg.fit(clean_path, "y")
    talweg.fit(path, "y").save(tmp_path / "model")
    model, expected = talweg.load(tmp_path / "model"), pytest.approx(clean.predict(clean_path), rel=1e-7)
    assert model.coefficients == pytest.approx(clean.coefficients, rel=1e-7)
    assert model.evaluate(path) == pytest.approx(clean.evaluate(clean_path), rel=1e-7)
    for data in path, clean_path, columns:
        assert model.predict(data) == expected
    assert clean.predict(path) == expected
    for row in range(0, ROWS, 15):
        one = style.save(columns, tmp_path / "one", slice(row, row + 1))
        assert model.predict(one) == pytest.approx(expected.expected[row : row + 1], rel=1e-7)


def test_a_stream(saved, tmp_path):
    _, _, *paths = saved
    for path, name in zip(paths, "ab", strict=True):
        assert main(["stream", str(path), "--target", "y", "-o", str(tmp_path / name)]) == 0
    spelled, clean = (talweg.load(tmp_path / name) for name in "ab")
    assert spelled.rows_read == ROWS
    assert spelled.predict(paths[0]) == pytest.approx(clean.predict(paths[1]), rel=1e-7)
