"""`talweg explain` and `talweg compare`."""

from functools import partial

import numpy as np
import pytest

import talweg
from talweg.cli import main
from talweg.glm.diagnostics import conditioning
from talweg.glm.diagnostics.race import race
from talweg.glm.fit import checked_rows
from talweg.glm.settings import Settings
from talweg.maths.losses.squared import Squared
from talweg.options import FitOptions
from talweg.reports.compare import comparison, method_names
from talweg.reports.document import Grid
from talweg.reports.explain import explanation
from talweg.tabular.fit.preparing import with_prepared_table

A, B, NOISE = np.random.default_rng(0).normal(size=(3, 500))
DATA = {"big": 300 * A + 1000, "small": (A + B / 3) / 10, "y": A - B + NOISE}


def studied(work, data=DATA, target="y", **options):
    document = with_prepared_table(work, data, FitOptions.from_keywords({"target": target, **options}))
    grids = [part for parts in document.sections.values() for part in parts if isinstance(part, Grid)]
    return document, {row[0]: row[1:] for grid in grids for row in grid.cells}


def numbers(cells):
    return [float(cell.replace(",", "")) for cell in cells]


def test_the_constants_are_those_of_the_raw_and_the_standardised_matrix():
    document, rows = studied(explanation, alpha=0, interact="big:small")
    big, small = DATA["big"], DATA["small"]
    a, b = ((each - each.mean()) / each.std() for each in (big, small))
    designs = [np.column_stack([x, z, x * z, np.ones(500)]) for x, z in ((big, small), (a, b))]
    top, least = np.array([np.linalg.svd(X, compute_uv=False)[[0, -1]] ** 2 / 500 for X in designs]).T
    assert numbers(rows["condition number, L/m"]) == pytest.approx(top / least, rel=0.006)
    assert numbers(rows["stable rates are below 2/L"]) == pytest.approx(2 / top, rel=0.01)
    assert numbers(rows["best rate, 2/(L + m)"]) == pytest.approx(2 / (top + least), rel=0.01)
    assert "most to blame is 'big'" in document.verdict.sentence


@pytest.mark.parametrize("method", ["gradient-descent", "heavy-ball", "nesterov", "saga"])
def test_a_prediction_is_enough_and_not_absurdly_more(method):
    rows = studied(explanation, alpha=0.01)[1]
    names = method, "best rate, 2/(L + m)", "largest curvature, L", "smallest that matters, m"
    predicted, rate, top, least = (numbers(rows[name])[1] for name in names)
    root = top**0.5 + least**0.5
    polyak = talweg.optim.HeavyBall(4 / root**2 * 0.99, (1 - 2 * least**0.5 / root) ** 2)
    method = {"gradient-descent": talweg.optim.GradientDescent(rate), "heavy-ball": polyak}.get(method, method)
    best = talweg.fit(DATA, "y", alpha=0.01).result.objective
    reached = [
        talweg.fit(DATA, "y", alpha=0.01, optimizer=method, tol=0, max_epochs=int(epochs)).result.objective / best - 1
        for epochs in (1.5 * predicted, predicted / 20)
    ]
    assert reached[0] < 1e-6 < reached[1]


def test_a_column_that_nearly_repeats_the_intercept_is_blamed():
    rows = studied(explanation, {"a": A, "year": 2010 + B, "y": A - B + NOISE})[0].sections["Columns to blame"][0].cells
    assert {(row[0], row[2]) for row in rows if row[1] == "raw, flattest"} == {("year", "50%"), ("(intercept)", "50%")}


def test_wide_data_gets_the_same_largest_curvature_without_a_matrix(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    lines = (f"{int(a > 0)} 1:{50 + a} {rng.integers(2, 30)}:{b}\n" for a, b in zip(A, B, strict=True))
    (path := tmp_path / "d.svm").write_text("".join(lines))
    whole = studied(explanation, path, None)[1]
    monkeypatch.setattr(conditioning, "WIDE", 10)
    document, rows = studied(explanation, path, None)
    assert rows["largest curvature, L"] == whole["largest curvature, L"] and "up to" in document.verdict.sentence
    assert numbers(rows["largest curvature, L"])[0] == pytest.approx(2502 / 4, rel=0.01)


def test_compare_gives_the_true_error_and_the_reasons():
    work = partial(comparison, names=method_names(["gradient_descent,newton", "sdca"]), seconds=60)
    document, rows = studied(work, max_epochs=5)
    slow, best = (talweg.fit(DATA, "y", **options).result.objective for options in (
        {"optimizer": "gradient-descent", "max_epochs": 5, "tol": 0}, {}
    ))  # fmt: skip
    assert float(rows["gradient-descent"][0]) == pytest.approx(slow / best - 1, rel=0.05)
    assert [rows[name][-1] for name in ("auto", "newton", "gradient-descent")] == ["reached"] * 2 + ["out of epochs"]
    assert "2 of 3 methods" in document.verdict.sentence and "cannot fit an intercept" in document.text()


def test_a_matrix_too_large_for_the_time_is_not_begun():
    work = partial(comparison, names=["auto", "newton"], seconds=0.01)
    assert "raise seconds" in " ".join(studied(work, categorical="big")[0].text().split())


def test_a_run_ends_when_its_time_is_up():
    rows = checked_rows(A[:, None], B, Squared(), Settings(), (), None, None)
    assert race(partial(rows, None), Squared(), Settings(optimizer="nesterov"), 0.0, 0.0).ending == "out of time"


@pytest.mark.parametrize("command", ["explain", "compare --optimizer nesterov,subgradient --max-epochs 9"])
@pytest.mark.parametrize("options", ["--alpha auto", "--loss hinge"])
def test_the_commands_write_a_page(command, options, tmp_path, capsys, parsed):
    rows = (f"{a},{b},{'pqr'[int(a > 0) + int(b + e > 0)]}\n" for a, b, e in zip(A, B, NOISE, strict=True))
    (path := tmp_path / "d.csv").write_text("<script>,b,y\n" + "".join(rows))
    words = [*command.split(), str(path), "--target", "y", *options.split(), "--report", str(tmp_path / "r.html")]
    assert main(words) == 0
    page, out = parsed((tmp_path / "r.html").read_text(encoding="utf-8")), " ".join(capsys.readouterr().out.split())
    assert "svg" in page.tags and "script" not in page.tags and out[:60] in page.text
    assert ("kink" in out) == ("hinge" in options)


def test_without_an_optimum_only_the_lowest_method_arrives():
    work = partial(comparison, names=["auto", "nesterov"], seconds=60)
    document, rows = studied(work, {"a": A + np.sign(A), "y": A > 0}, alpha=0, max_epochs=20)
    for name in "auto", "nesterov":
        assert (rows[name][-1] == "reached") == (float(rows[name][0]) <= 1e-6)
    assert "1 of 2 methods came within 1e-06 of the lowest objective found" in document.verdict.sentence
