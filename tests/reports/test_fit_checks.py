"""Actual against expected, leaks, and the honesty of the report's cross-validation."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import talweg
from talweg.reports.columns import ranges
from talweg.reports.outcomes import Comparer, Outcomes
from talweg.tabular.features.holdout import RandomFold

ROWS = 4000
A, B, C, NOISE = np.random.default_rng(0).normal(size=(4, ROWS))
FITS, OPTIMUM, LEAKS = "Does the model fit?", "Was the optimum reached?", "Does a column leak?"


def draw(loss, score, seed=1):
    """Targets that follow the loss's own model."""
    random = np.random.default_rng(seed)
    if loss in ("logistic", "squared_hinge"):
        return 2 * score > random.logistic(size=len(score))
    if loss == "poisson":
        return random.poisson(np.exp(score / 2) * random.gamma(4, 1 / 4, len(score)))
    return score + random.normal(size=len(score))


LOSSES = pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "squared_hinge", "huber", "quantile"])


@LOSSES
def test_a_curve_is_named_and_the_additive_model_mends_it(report, loss):
    data = {"a": A, "b": B, "y": draw(loss, A + np.cos(2 * B))}
    page = report(data, loss=loss, holdout=0.5)
    assert page.after(OPTIMUM).startswith("Yes") and "trusted" not in page.verdict
    assert re.match(
        r"No: it is too high or too low for some values of 'b'(\.|, and).*--model additive", page.after(FITS)
    )
    assert report(data, loss=loss, holdout=0.5, model="additive").after(FITS).startswith("Yes")


@LOSSES
def test_a_model_that_is_right_is_not_accused(report, loss):
    for seed in range(4):
        data = {"a": A, "b": np.exp(B), "c": (3 * C).astype(int).astype(str), "y": draw(loss, A, seed + 1)}
        page = report(data, loss=loss, categorical="c", holdout=0.3 if seed else None)
        assert page.after(FITS).startswith("Yes") and LEAKS not in page.pieces


def test_a_pair_that_no_single_column_shows_is_named(report):
    data = {"a": A, "b": B, "c": C, "y": C + A * B / 2 + NOISE}
    for options, remedy in ({}, "additive"), ({"model": "additive", "pairs": 0}, "interact '(a:b|b:a)'"):
        assert re.search(f"values of '[ab]' with '[ab]'.*{remedy}", report(data, **options).after(FITS))
    assert "can be trusted" in report(data, interact="a:b").verdict


def test_the_figures_of_a_miss_are_those_of_the_held_out_rows(report):
    age, years, late = np.arange(ROWS) % 3, np.exp(C / 2), np.arange(ROWS) >= ROWS // 2
    claims = np.random.default_rng(0).poisson(years * np.where(age == 1, 2, 0.5))
    data = {"age": age, "years": years, "late": late, "y": claims}
    options = {"loss": "poisson", "exposure": "years", "split_by": "late", "holdout_value": True}
    band = late & (age == 1)
    expected = talweg.fit(data, "y", **options).predict(data)[band].sum()
    found = re.search(
        r"'age' is 1, the rate is (\S+) against an expected (\S+), or (\S+) times", report(data, **options).text
    )
    actual, exposure = claims[band].sum(), years[band].sum()
    assert list(map(float, found.groups())) == pytest.approx(
        [actual / exposure, expected / exposure, actual / expected], rel=0.005
    )


@pytest.mark.parametrize("loss", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("role", ["exposure", "offset"])
def test_an_exposure_or_an_offset_that_the_target_does_not_follow_is_named(report, loss, role):
    column = np.exp(B / 2) if role == "exposure" else B / 2
    options = {"loss": loss, role: "e"}
    assert report({"a": A, "e": column, "y": draw("poisson", A + B)}, **options).after(FITS).startswith("Yes")
    data = {"a": A, "e": column, "y": draw("poisson", A + B / 3)}
    page = report(data, **options)
    assert f"some values of the {role} 'e'" in page.after(FITS) and "e: a misfit" in page.pieces
    logged = {"log": "copy"} if role == "exposure" else {}
    assert report(data | {"copy": column}, **options, **logged).after(FITS).startswith("Yes")


def test_a_shift_in_a_later_period_is_blamed_on_no_column(report):
    time = np.arange(ROWS)
    page = report({"a": A, "t": time, "y": A + NOISE + (time >= 3000) / 2}, split_by="t", holdout_from=3000)
    assert page.after(FITS).startswith("No: its predictions are too high or too low") and "may differ" in page.text


def test_rows_of_a_group_may_miss_alike(report):
    who = np.arange(ROWS) // 40
    data = {"a": A, "trait": B[who], "who": who, "y": A + C[who] + NOISE / 2}
    assert "can be trusted" in report(data, split_by="who").verdict
    assert "trusted" not in report(data, ignore="who").verdict


def test_the_test_has_its_level():
    """Uneven variances, which the model does not know of, and a sample that is small."""
    random, ones, p_values = np.random.default_rng(0), np.ones(400), []
    for _ in range(500):
        actual = np.exp(A[:400]) * random.normal(size=400)
        comparer = Comparer(Outcomes("", actual, 0 * ones, ones, ones, ones, ones), ones, None, 1.0)
        p_values.append(comparer.compare(ranges(A[:400], ones, 4).codes).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.05


def test_ranges_keep_equal_values_together_and_a_gap_apart():
    values = np.concatenate([np.zeros(60), np.arange(1.0, 41), [np.nan]])
    bands = ranges(values, np.ones(101), 5)
    assert bands.names == ["0", "1 to 20", "21 to 40", "(missing)"]
    assert np.bincount(bands.codes).tolist() == [60, 20, 20, 1]


@pytest.mark.parametrize(
    ("columns", "y", "culprit"),
    [
        ({"planned": 10 * A, "arrived": 10 * A + np.exp(B)}, np.exp(B) + NOISE / 5, "arrived"),
        ({"planned": 10 * A, "arrived": 10 * A + 3 * np.exp(B)}, B > 1, "arrived"),
        ({"visitors": np.exp(2 * A), "sales": np.exp(2 * A + B)}, B + NOISE / 5, "sales"),
        ({"a": A, "refund": np.where((A + NOISE > 1) & (B > 0), C, np.nan)}, A + NOISE > 1, "refund"),
        ({"a": A, "reason": np.where((A + NOISE > 1) & (B > 0), "moved", "")}, A + NOISE > 1, "reason"),
        ({"a": A, "plan": np.where((A + NOISE < 1) & (B > 0), "renewed", "")}, A + NOISE > 1, "plan"),
        ({"a": A, "claims": (A + NOISE > 1) * (1 + (B > 0))}, (A + NOISE > 1) * np.exp(C / 2), "claims"),
        (
            {"a": A, "reason": np.where((A + NOISE > 1) & (B > 0), "moved", "")},
            np.where(A + NOISE > 1, "left", np.where(C > 0, "paused", "stayed")),
            "reason",
        ),
        ({"a": A, "b": B > 0}, A + 2 * (B > 0) + NOISE > 2, None),
        ({"a": A, "b": B}, A - B + NOISE / 5, None),
        ({"a": A, "b": B}, 3 * A + NOISE > 3, None),
    ],
)
def test_a_column_that_holds_part_of_the_target_is_flagged(report, columns, y, culprit):
    page = report(columns | {"y": y}, holdout=0.5)
    assert page.after(LEAKS).startswith(f"Perhaps: '{culprit}' may") if culprit else LEAKS not in page.pieces


def test_an_additive_model_is_cross_validated_by_whole_new_fits(report):
    data = {"a": A[:500], "b": B[:500], "y": (np.sin(3 * A) + A * B + NOISE)[:500]}
    errors = []
    for held in (RandomFold(fold, 0).is_held_out(np.arange(1, 501)) for fold in range(5)):
        model = talweg.fit({name: each[~held] for name, each in data.items()}, "y", model="additive")
        errors += list((model.predict(data) - data["y"])[held])
    shown = report(data, model="additive").after("Root mean squared error")
    assert float(shown) == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-3)


def test_folds_by_a_column_keep_a_customer_from_being_recognised(report):
    who = np.arange(ROWS) // 10
    data = {"card": np.char.add("c", who.astype(str)), "who": who, "y": A[who] + NOISE / 2}
    assert "not clearly better" in report(data, split_by="who").verdict
    assert "not clearly better" not in report(data, ignore="who").verdict


def test_a_class_that_one_fold_has_alone_does_not_stop_the_test(report):
    y = np.where(A + NOISE > 0, "high", "low").astype(object)
    y[7] = "alone"
    page = report({"a": A, "y": y.tolist()})
    assert "These are 3,999 rows, each scored by a whole new fit" in page.text
    assert float(page.after("Accuracy")) == pytest.approx(np.mean((A > 0) == (A + NOISE > 0)), abs=0.01)


@pytest.mark.parametrize("options", [{"memory": "1MB"}, {"cluster": "local", "n_jobs": 2}])
def test_the_rows_may_be_anywhere(report, tmp_path, options):
    data = {"a": A, "k": np.where(C > 0, "p", "q"), "who": np.arange(ROWS) % 50, "y": A + A**2 + NOISE}
    pyarrow.csv.write_csv(pa.table(data), tmp_path / "d.csv")
    there, here = (report(tmp_path / "d.csv", split_by="who", **each) for each in (options, {}))
    assert there.after(FITS) == here.after(FITS) and "'a'" in here.after(FITS)
    assert there.after("Root mean squared error") == here.after("Root mean squared error")


def test_counted_rows_are_judged_as_their_copies(report):
    """Three rows a side, whose curve shows only if each stands for many."""
    data = {"a": [0, 1, 2] * 2, "y": [True] * 3 + [False] * 3, "n": [200, 800, 600, 800, 200, 400]}
    page = report(data, weight="n", weight_kind="counts")
    assert re.search(r"Where 'a' is 1, the share of True is 0\.8 against an expected 0\.5", page.text)
