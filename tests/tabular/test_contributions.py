"""Each term's part of a prediction, and the figures that head the summary."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

import talweg
from talweg.cli import main

RELEASED = Path(__file__).parents[1] / "released" / "format1"
RANDOM = np.random.default_rng(0)
A, B, NOISE, OFFSET = RANDOM.normal(size=(4, 2000))
TOWN = RANDOM.choice(["Lyon", "Nice", "Metz"], 2000)
SIGNAL = np.sin(2 * A) + A * B + (TOWN == "Nice")
COLUMNS = {
    "a": np.where(NOISE > 2, np.nan, A),
    "b": B,
    "town": TOWN,
    "day": np.datetime64("2020-01-01") + RANDOM.integers(900, size=2000),
    "note": RANDOM.choice(["free call", "see you", ""], 2000),
}
#: An additive fit rounds each number to one of many places on its axis, and a prediction does not.
ROUNDING = {"linear": 1e-6, "additive": 1e-3}
BOTH = pytest.mark.parametrize("kind", ["linear", "additive"])


@BOTH
def test_contributions_sum_to_the_score_and_are_centred(kind):
    table = COLUMNS | {"o": OFFSET, "y": SIGNAL + OFFSET + NOISE}
    model = talweg.fit(table, "y", model=kind, offset="o", text="note", interact="a:b")
    parts = model.contributions(table)
    assert list(parts) == ["(intercept)", *model.terms, "(offset)"]
    assert sum(parts.values()) == pytest.approx(model.predict(table), abs=1e-12)
    assert (parts["(offset)"] == OFFSET).all()
    assert [parts[name].mean() for name in model.terms] == pytest.approx(np.zeros(len(model.terms)), abs=ROUNDING[kind])


@BOTH
def test_changing_one_column_changes_only_its_own_contribution(kind):
    table = COLUMNS | {"y": SIGNAL + NOISE}
    model = talweg.fit(table, "y", model=kind, **({"pairs": 0} if kind == "additive" else {}))
    for name, cells in ("a", 100 * B), ("town", np.where(B > 0, "Paris", "Nice")), ("day", COLUMNS["day"][::-1]):
        before, after = model.contributions(table), model.contributions(table | {name: cells})
        change = model.predict(table | {name: cells}) - model.predict(table)
        assert after.pop(name) - before.pop(name) == pytest.approx(change, abs=1e-9)
        assert all(after[other] == pytest.approx(before[other], abs=1e-12) for other in before)


@BOTH
def test_classes_and_rates(kind):
    three = talweg.fit(COLUMNS | {"y": np.digitize(SIGNAL + NOISE, [-1, 1])}, "y", model=kind, loss="logistic")
    assert softmax(sum(three.contributions(COLUMNS).values()), axis=1) == pytest.approx(three.predict_proba(COLUMNS))
    two = talweg.fit(COLUMNS | {"y": SIGNAL > NOISE}, "y", model=kind)
    assert expit(sum(two.contributions(COLUMNS).values())) == pytest.approx(two.predict_proba(COLUMNS)[:, 1])
    counts = COLUMNS | {"t": np.exp(OFFSET), "y": np.random.default_rng(1).poisson(np.exp(OFFSET + B / 2))}
    rates = talweg.fit(counts, "y", model=kind, loss="poisson", exposure="t")
    assert np.exp(sum(rates.contributions(COLUMNS).values())) == pytest.approx(
        rates.predict(COLUMNS, per_exposure=True)
    )


def test_a_column_may_be_named_like_the_intercept():
    table = {"(intercept)": A, "y": A + 5 + NOISE}
    parts = talweg.fit(table, "y").contributions(table)
    assert parts["(intercept)'"] == pytest.approx(np.full(2000, table["y"].mean()))
    assert np.corrcoef(parts["(intercept)"], A)[0, 1] == pytest.approx(1)


@pytest.mark.parametrize(("name", "rows"), [("claims", "csv"), ("classes", "csv"), ("libsvm", "svm"), ("vowpal", "vw")])
def test_released_files_are_explained(name, rows):
    model, data = talweg.load(RELEASED / f"{name}.talweg"), RELEASED / f"rows.{rows}"
    scores = np.vstack([scores for _, scores in model.scored(model.open(data))])
    assert sum(model.contributions(data).values()).reshape(scores.shape) == pytest.approx(scores)
    assert model.summary().startswith("Model")


def test_the_command_adds_a_column_for_each_term(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = {"=a": A, 'b,"c': TOWN, "y": np.digitize(SIGNAL, [-1, 1])}
    pyarrow.csv.write_csv(pa.table(table), "d.csv")
    for loss, ending, pick in ("squared", "", ...), ("logistic", " for 2", (..., 2)):
        model = talweg.fit(table, "y", loss=loss)
        model.save("m")
        assert main(["predict", "m", "d.csv", "--explain", "--keep", "=a", "-o", "p.csv"]) == 0
        written = pyarrow.csv.read_csv("p.csv")
        for name, part in model.contributions(table).items():
            assert written[f"effect_{name}{ending}"].to_numpy() == pytest.approx(part[pick])
    assert main(["predict", str(RELEASED / "stream.talweg"), "d.csv", "--explain"]) == 2
    assert "--explain needs a model from talweg fit" in capsys.readouterr().err


@BOTH
def test_the_training_figure_is_that_of_the_predictions(kind):
    weight, y = np.exp(OFFSET), 1000 * (SIGNAL + NOISE) + 7
    counts = np.random.default_rng(1).poisson(np.exp(B / 2 + OFFSET / 3))

    def close(expected):
        return pytest.approx(expected, abs=ROUNDING[kind])

    def fitted(y, **options):
        table = COLUMNS | {"w": weight, "y": y}
        penalty = {"alpha": 0.05, "l1_ratio": 0.5} if kind == "linear" else {}
        model = talweg.fit(table, "y", model=kind, **penalty, **options)
        return model, model.predict_proba(table) if model.classes else model.predict(table)

    model, predicted = fitted(y, weight="w")
    assert model.training.explained == close(metrics.r2_score(y, predicted, sample_weight=weight))
    assert f"On the training rows, R² is {model.training.explained:.3f}" in model.summary()
    model, predicted = fitted(counts, loss="poisson", exposure="w")
    expected = metrics.d2_tweedie_score(counts / weight, predicted / weight, sample_weight=weight, power=1)
    assert model.training.explained == close(expected)
    model, predicted = fitted(y, loss="quantile", quantile=0.8)
    assert model.training.explained == close(metrics.d2_pinball_score(y, predicted, alpha=0.8))
    model, predicted = fitted(classes := np.digitize(y, [-900, 900]), loss="logistic")
    assert model.training.explained == close(metrics.d2_log_loss_score(classes, predicted))
    model, predicted = fitted(counts, loss="poisson", offset="w")
    constant = np.exp(weight) * counts.sum() / np.exp(weight).sum()
    ratio = metrics.mean_poisson_deviance(counts, predicted) / metrics.mean_poisson_deviance(counts, constant)
    assert model.training.explained == close(1 - ratio)


def test_a_term_of_next_to_no_effect_is_not_among_the_strongest():
    model = talweg.fit({"a": A, "b": B, "y": B + A / 1e5}, "y", alpha=0)
    assert model.terms["a"]["importance"] > 0
    assert "'b'" in (strongest := model.summary().splitlines()[2]) and "'a'" not in strongest


def test_the_summary_leads_with_the_held_out_figure_the_terms_and_the_proof():
    y, late = 3 * B + A + NOISE, np.arange(2000) >= 1500
    model = talweg.fit({"a": A, "b": B, "late": late, "y": y}, "y", split_by="late", holdout_value=True)
    r2 = metrics.r2_score(y[late], model.predict({"a": A[late], "b": B[late]}))
    lines = [line.split(maxsplit=1) for line in model.summary().splitlines()[:4]]
    assert [heading for heading, _ in lines] == ["Model", "Fit", "Strongest", "Result"]
    assert lines[1][1] == f"On 500 held-out rows, R² is {r2:.3f}" and lines[2][1].startswith("'b' ")
