"""The logistic loss of proportions is the binomial fit."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import talweg
from talweg import InputError
from talweg.cli import main


@pytest.fixture(scope="module")
def trials():
    rng = np.random.default_rng(0)
    dose, n = rng.normal(size=150), rng.integers(1, 30, 150)
    return pd.DataFrame({"dose": dose, "n": n, "share": rng.binomial(n, expit(1.5 * dose - 0.5)) / n})


def peer(data, **options):
    family = sm.families.Binomial()
    return sm.GLM(data["share"], sm.add_constant(data["dose"]), family, var_weights=data["n"]).fit(tol=1e-13, **options)


def errors(model, kind):
    return [each["error"] for each in model.intervals(kind).values()]


@pytest.mark.parametrize("loss", ["logistic", "binomial"])
@pytest.mark.parametrize("few", [False, True])
def test_it_is_the_fit_of_statsmodels(trials, loss, few, tmp_path):
    data = pd.DataFrame({"dose": [1.0, 2, 3], "n": [10, 20, 30], "share": [0.1, 0.3, 0.6]}) if few else trials
    talweg.fit(data, "share", loss=loss, weight="n", alpha=0).save(tmp_path / "model")
    model, expected = talweg.load(tmp_path / "model"), peer(data)
    assert model.result.converged and not model.classes
    np.testing.assert_allclose(list(model.coefficients.values()), expected.params, rtol=1e-7)
    np.testing.assert_allclose(errors(model, "model"), expected.bse, rtol=1e-6)
    np.testing.assert_allclose(errors(model, "robust"), peer(data, cov_type="HC0").bse, rtol=1e-6)
    np.testing.assert_allclose(model.predict(data), expected.mu, rtol=1e-7)
    assert model.evaluate(data)["deviance"] * data["n"].sum() == pytest.approx(expected.deviance)
    assert model.dispersion == pytest.approx(expected.pearson_chi2 / expected.df_resid)
    assert "odds ratio" in model.summary() and "a proportion" in model.summary()


def test_under_a_penalty_it_is_the_fit_of_a_row_for_each_trial(trials):
    successes = trials.assign(n=trials["n"] * trials["share"], share=1)
    failures = trials.assign(n=trials["n"] * (1 - trials["share"]), share=0)
    options = {"loss": "logistic", "weight": "n", "alpha": 0.05, "tol": 1e-12}
    classes, shares = (talweg.fit(each, "share", **options) for each in (pd.concat([successes, failures]), trials))
    assert classes.classes == (0, 1)
    assert shares.coefficients == pytest.approx(classes.coefficients, rel=1e-7)


def test_the_command_holds_out_chooses_alpha_and_reports(trials, tmp_path, capsys):
    trials.to_csv(tmp_path / "trials.csv", index=False)
    flags = "--target share --weight n --loss logistic --alpha auto --holdout 0.3 --json --report"
    assert main(["fit", str(tmp_path / "trials.csv"), *flags.split(), str(tmp_path / "page.html")]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["loss"] == "binomial" and found["coefficients"]["dose"] == pytest.approx(1.5, abs=0.2)
    # Each row's deviance is about one, and the mean is over the trials.
    assert found["holdout"]["deviance"] * trials["n"].mean() == pytest.approx(1, abs=0.4)
    assert "clearly better than a constant" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("y", "options", "classes"),
    [
        ([0, 1, 1, 0, 1, 0], {"loss": "logistic", "weight": "n"}, (0, 1)),
        ([0, 0.5, 1, 0, 0.5, 1], {"loss": "logistic"}, (0, 0.5, 1)),
        ([0.1, 0.3, 0.6] * 2, {"loss": "logistic", "weight": "n", "categorical": "y"}, (0.1, 0.3, 0.6)),
        ([0.1, 0.3, 0.6] * 2, {"loss": "logistic", "weight": "n", "class_weight": "balanced"}, (0.1, 0.3, 0.6)),
        ([0.5, 1.5, 2.5] * 2, {"loss": "logistic", "weight": "n"}, (0.5, 1.5, 2.5)),
        ([0.2, 0.7] * 3, {"weight": "n"}, (0.2, 0.7)),
        ([0.2, 0.7] * 3, {"loss": "logistic", "weight": "n"}, ()),
        ([0.1, 0.2, 0.4, 0.4, 0.9, 1], {"loss": "logistic"}, ()),
    ],
)
def test_classes_are_told_from_proportions(y, options, classes):
    assert talweg.fit({"x": [1, 2, 3, 5, 4, 6], "n": [5, 6, 7, 8, 9, 9], "y": y}, "y", **options).classes == classes


def test_an_exact_fit_is_proved_and_is_not_separable():
    model = talweg.LinearRegressor("binomial", alpha=0).fit([[0.0], [1.0]], [0.1, 0.9])
    assert model.result_.converged and model.coef_ == pytest.approx([2 * np.log(9)])


@pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")
def test_a_category_with_no_failures_is_named():
    data = {"town": list("aaabb"), "y": [0.2, 0.5, 0.4, 1, 1]}
    model = talweg.fit(data, "y", loss="binomial", alpha=0)
    assert not model.result.converged and "'town=b'" in model.result.message


@pytest.mark.parametrize(
    ("y", "message"), [([0.5, 2], "row 2.*a proportion from 0 to 1"), ([1, 1], "every target is one")]
)
def test_impossible_proportions_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        talweg.fit({"x": [1, 2], "y": y}, "y", loss="binomial")


def test_it_does_not_learn_row_by_row():
    with pytest.raises(InputError, match="two weighted rows"):
        talweg.LinearRegressor("binomial").partial_fit([[1.0], [2.0]], [0.2, 0.4])


def test_a_penalty_that_outweighs_a_rare_outcome_is_pointed_out(trials):
    rare = {"x": [0, 1], "n": [5e7, 5e7], "share": [2e-5, 6e-5]}
    assert "so rare" in " ".join(talweg.fit(rare, "share", loss="binomial", weight="n").training.remarks)
    assert not talweg.fit(trials, "share", loss="binomial", weight="n").training.remarks
    unpenalised = talweg.fit(rare, "share", loss="binomial", weight="n", alpha=0)
    assert unpenalised.intervals()["x"]["exp"] == pytest.approx(3, rel=1e-4) and not unpenalised.training.remarks
