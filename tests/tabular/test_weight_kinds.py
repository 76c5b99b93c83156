"""A row with a count is that many rows: in the standard errors, and wherever rows are held out."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from reference import draw_targets
from scipy import stats

import talweg
from talweg import InputError
from talweg.cli import main
from talweg.tabular.features.holdout import RandomShare

CELLS = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [900, 100, 800, 200]})
COUNTS = {"weight": "n", "weight_kind": "counts"}


def drawn(loss, rows=40):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 2))
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": draw_targets(rng, loss, X), "n": rng.integers(0, 6, rows)})


def copies(data):
    return data.loc[data.index.repeat(data["n"])].drop(columns="n")


def words(model, **options):
    return " ".join(model.summary(**options).split())


def flat(intervals):
    return pd.json_normalize(intervals).iloc[0].to_numpy(float)


@pytest.mark.parametrize("alpha", [0, 0.05])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson", "gamma", "huber", "binomial"])
def test_counts_have_the_errors_of_copies(loss, alpha, tmp_path):
    data, options = drawn(loss), {"loss": loss.replace("softmax", "logistic"), "alpha": alpha}
    if loss == "poisson":
        data["e"], options["exposure"] = np.linspace(1, 9, len(data)), "e"
    talweg.fit(data, "y", **COUNTS, **options).save(tmp_path / "model")
    model, expected = talweg.load(tmp_path / "model"), talweg.fit(copies(data), "y", **options)
    for kind in ["robust"] if loss == "huber" else ["model", "robust"]:
        np.testing.assert_allclose(flat(model.intervals(kind)), flat(expected.intervals(kind)), rtol=1e-5, atol=1e-12)
    assert model.dispersion == pytest.approx(expected.dispersion)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_counts_are_the_frequency_weights_of_statsmodels():
    data = drawn("gamma").query("n > 0")
    family = sm.families.Gamma(sm.families.links.Log())
    peer = sm.GLM(data["y"], sm.add_constant(data[["a", "b"]]), family, freq_weights=data["n"]).fit(tol=1e-13)
    model = talweg.fit(data, "y", loss="gamma", alpha=0, **COUNTS)
    np.testing.assert_allclose([each["error"] for each in model.intervals().values()], peer.bse, rtol=1e-6)
    assert (model.dispersion, model.errors.freedom) == pytest.approx((peer.scale, peer.df_resid))


def test_a_table_of_four_cells_has_woolfs_error(tmp_path, capsys):
    CELLS.to_csv(tmp_path / "cells.csv", index=False)
    for kind in "model", "robust":
        flags = f"--target y --weight n --weight-kind counts --alpha 0 --errors {kind} --json"
        assert main(["fit", str(tmp_path / "cells.csv"), *flags.split()]) == 0
        error = json.loads(capsys.readouterr().out)["intervals"]["x"]["error"]
        assert error == pytest.approx(np.sqrt(np.sum(1 / CELLS["n"])))


def test_the_advice_suits_the_kind_of_weight():
    models = {
        kind: talweg.fit(CELLS, "y", weight="n", weight_kind=kind, alpha=0)
        for kind in (None, "counts", "precision", "survey")
    }
    for errors in "model", "robust":
        assert "fit with the weight kind counts" in words(models[None], errors=errors)
    assert "safer" not in words(models[None]) + words(models["counts"]) and "safer" in words(models["precision"])
    assert "counts as w rows" in words(models["counts"])
    assert models["survey"].intervals() == models[None].intervals("robust")
    with pytest.raises(InputError, match="survey weights"):
        models["survey"].intervals("model")


def test_robust_errors_are_withheld_where_the_counts_are_lost():
    data = drawn("gamma").assign(e=np.linspace(1, 9, 40))
    options = {"loss": "gamma", "exposure": "e", "alpha": 0}
    model, expected = talweg.fit(data, "y", **COUNTS, **options), talweg.fit(copies(data), "y", **options)
    np.testing.assert_allclose(flat(model.intervals()), flat(expected.intervals()), rtol=1e-5, atol=1e-12)
    with pytest.raises(InputError, match="no robust errors: counts cannot be told apart"):
        model.intervals("robust")
    assert "counts cannot be told apart" in talweg.fit(CELLS, "y", class_weight="balanced", **COUNTS).errors.omitted


def test_two_counts_of_events_are_enough_for_an_error(tmp_path):
    data = {"x": [0, 1], "deaths": [1000, 3000], "people": [5e7, 5e7]}
    talweg.fit(data, "deaths", loss="poisson", exposure="people", alpha=0).save(tmp_path / "model")
    model = talweg.load(tmp_path / "model")
    assert model.intervals()["x"]["error"] == pytest.approx(np.sqrt(1 / 1000 + 1 / 3000))
    assert model.dispersion is None and "There are no robust ones" in words(model)


def test_copies_are_held_out_by_the_binomial_law_however_the_rows_are_cut():
    rows, split = np.arange(1, 4001), RandomShare(0.2, 0)
    held = split.copies_held_out(rows, np.full(4000, 50.0))
    assert (held.mean(), held.var()) == pytest.approx(stats.binom.stats(50, 0.2), rel=0.06)
    parts = [split.copies_held_out(part, np.full(len(part), 50.0)) for part in np.split(rows, [1, 777])]
    assert (np.concatenate(parts) == held).all()
    assert (split.copies_held_out(rows, np.ones(4000)) == split.is_held_out(rows)).all()


def test_a_holdout_divides_each_cell():
    held = RandomShare(0.25, 0).copies_held_out(np.arange(1, 5), CELLS["n"].to_numpy(float))
    model = talweg.fit(CELLS, "y", holdout=0.25, na=[str(int(held[0]))], **COUNTS)
    expected = talweg.fit(CELLS.assign(n=CELLS["n"] - held), "y", **COUNTS)
    assert model.intervals() == expected.intervals()
    assert model.holdout == pytest.approx(expected.evaluate(CELLS.assign(n=held)))
    assert "Read 4 rows" in words(model) and "Copies of 4 rows" in words(model)


@pytest.mark.parametrize("holdout", [None, 0.5])
def test_folds_divide_each_cell_so_a_real_effect_is_kept_and_trusted(holdout, tmp_path):
    cells = CELLS.assign(n=10 * CELLS["n"])
    model = talweg.fit(cells, "y", alpha="auto", holdout=holdout, report=tmp_path / "page.html", **COUNTS)
    assert model.coefficients["x"] == pytest.approx(np.log(2.25), abs=0.15)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Do not rely" not in page and "tested on only" not in page and "too few rows" not in page


def test_folds_of_copies_see_through_noise():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"town": rng.integers(150, size=1500).astype(str), "y": rng.integers(2, size=1500)})
    cells = rows.value_counts().rename("n").reset_index()
    model = talweg.fit(cells, "y", categorical="town", alpha="auto", **COUNTS)
    assert np.abs(model.coef).max() < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_kind": "counts"}, "weight_kind needs a column of weights"),
        ({"weight": "n", "weight_kind": "frequency"}, "must be one of counts, precision, survey"),
        ({"weight": "a", "weight_kind": "counts"}, "row 2, column 'a': a count must be a whole number"),
        ({"weight": "n", "weight_kind": "survey", "errors": "model"}, "use robust"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        talweg.fit(CELLS.assign(a=[1, 0.5, 1, 1]), "y", **options)
