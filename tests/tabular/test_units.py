"""The units of a table change no prediction, and a wild target does not move a robust fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from reference import CLASSIFIERS, draw_targets
from sklearn.linear_model import TweedieRegressor

import talweg
from talweg.maths.losses.registry import LOSSES, loss_class

FEATURES = {"log": "size", "bins": "age:4", "interact": ["x:town", "x:size"]}


def drawn(seed, loss, rows=120):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    columns = {
        "x": np.where(rng.random(rows) < 0.1, np.nan, X[:, 0]),
        "size": np.exp(X[:, 1]),
        "age": np.round(4 * X[:, 2]),
        "town": rng.choice(list("pqr"), rows),
        "w": rng.integers(1, 4, rows),
        "o": rng.normal(size=rows) / 4,
        "y": draw_targets(rng, loss, X),
    }
    if loss_class(loss).link == "log":
        columns["e"] = rng.uniform(0.5, 2, rows)
    return pd.DataFrame(columns)


def in_other_units(seed, data, loss):
    """The same table, and what its target was multiplied by and shifted by."""
    rng, kind = np.random.default_rng([seed, 1]), loss_class(loss)
    factor = {name: 10 ** rng.uniform(-12, 12) for name in ("x", "size", "age", "w", "e", "y")}
    other = data.assign(**{name: data[name] * factor[name] for name in factor if name in data and name != "y"})
    other = other.assign(x=other["x"] + 1e4 * factor["x"], age=other["age"] - 50 * factor["age"])
    if kind.link == "identity" and not kind.classifies:
        shift = 1e3 * factor["y"]
        return other.assign(y=data["y"] * factor["y"] + shift, o=data["o"] * factor["y"]), factor["y"], shift
    if kind.link == "log" and loss != "negative_binomial":  # whose target is a count, and has no unit
        return other.assign(y=data["y"] * factor["y"], o=data["o"] + 7), factor["y"], 0.0
    return other, 1.0, 0.0


def outputs(model, data):
    """Predictions, or for classes the scores behind them."""
    if not model.classes:
        return model.predict(data)
    return np.concatenate([scores for _, scores in model.scored(model.open(data))])


@pytest.mark.parametrize("penalty", [{"alpha": 0.02}, {"alpha": 0.02, "l1_ratio": 0.5}, {"alpha": "auto"}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_units_change_no_prediction(loss, penalty):
    seed = list(LOSSES).index(loss) + 100 * len(str(penalty))
    data = drawn(seed, loss)
    other, factor, shift = in_other_units(seed, data, loss)
    roles = {"weight": "w", "offset": "o", "exposure": "e" if "e" in data else None}
    first, second = (
        talweg.fit(each, "y", loss=loss, tol=1e-9, **FEATURES, **roles, **penalty) for each in (data, other)
    )
    assert first.training.alpha == second.training.alpha
    np.testing.assert_allclose((outputs(second, other) - shift) / factor, outputs(first, data), rtol=1e-3, atol=1e-3)
    if not (first.errors.omitted or loss in CLASSIFIERS):
        a_bin = ["age" in name for name in first.coefficients].index(True)
        error, same = (list(each.intervals("robust").values())[a_bin]["error"] for each in (first, second))
        assert same / (factor if shift else 1) == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e5])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma", "negative_binomial"])
def test_a_rate_ratio_is_three_in_any_unit_of_exposure(loss, unit):
    data = {"group": ["a", "b"], "deaths": [1000, 3000], "people": [5e7 * unit] * 2}
    low, high = talweg.fit(data, "deaths", loss=loss, exposure="people").predict(data)
    assert (low, high) == pytest.approx((1000, 3000), rel=1e-3)


@pytest.mark.parametrize("power", [1.0, 1.4])
def test_under_a_log_link_alpha_is_for_a_target_of_mean_one(power):
    data = drawn(0, "tweedie")[["age", "e", "y"]].assign(y=lambda each: 300 * each["y"])
    model = talweg.fit(data, "y", loss="tweedie", power=power, exposure="e", alpha=0.3, tol=1e-12)
    mean, X = data["y"].sum() / data["e"].sum(), (data[["age"]] - data["age"].mean()) / data["age"].std(ddof=0)
    peer = TweedieRegressor(power=power, alpha=0.3, tol=1e-10).fit(X, data["y"] / data["e"] / mean, data["e"])
    np.testing.assert_allclose(model.predict(data, per_exposure=True), mean * peer.predict(X), rtol=1e-6)
    assert f"times {mean ** (2 - power):.4g}" in " ".join(model.summary().split())


def test_an_exposure_is_an_offset_under_a_penalty_too():
    data = drawn(1, "poisson")[["x", "e", "y"]]
    by_exposure = talweg.fit(data, "y", loss="poisson", exposure="e", alpha=0.5, tol=1e-12)
    by_offset = talweg.fit(data.assign(e=np.log(data["e"])), "y", loss="poisson", offset="e", alpha=0.5, tol=1e-12)
    assert by_exposure.coefficients == pytest.approx(by_offset.coefficients, rel=1e-6)


def test_a_logarithm_that_depends_on_the_unit_is_pointed_out():
    data = {"n": [0, 1, 4, 9], "kg": [0, 0.5, 2, 3], "y": [1, 2, 4, 3]}
    assert talweg.fit(data, "y", log=["n", "kg"]).training.remarks == (
        "Column 'kg' has zeros, so it became log(1 + x), which depends on its unit.",
    )


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_a_robust_scale_leaves_out_the_wild_targets_alone(loss):
    rng = np.random.default_rng(0)
    mostly_zeros = rng.uniform(1, 3, 300) * (rng.random(300) < 0.1)
    for y in rng.normal(size=300), mostly_zeros:
        data = pd.DataFrame({"x": rng.normal(size=300), "y": y, "w": rng.integers(1, 4, 300)})
        expected = sm.stats.DescrStatsW(y, data["w"])
        wild = pd.DataFrame({"x": [0.0, 1.0], "y": [-4000.0, 999.0], "w": 1})
        for table in data, pd.concat([wild, data]):
            model = talweg.fit(table, "y", loss=loss, weight="w")
            assert (model.target.centre, model.target.scale) == pytest.approx((expected.mean, expected.std))
        assert "without 2 far-out values" in " ".join(model.summary().split())


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_a_far_population_that_a_feature_explains_is_reached(loss):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"kind": rng.choice(["small", "large"], 200, p=[0.8, 0.2])})
    data["y"] = 1e6 * (data["kind"] == "large") + rng.normal(size=200)
    small, large = talweg.fit(data, "y", loss=loss).predict({"kind": ["small", "large"]})
    assert abs(small) < 0.5 and abs(large - 1e6) < 1


@pytest.mark.parametrize("wild", [2000, -2000, 1e6])
def test_huber_keeps_the_line_of_ten_points_with_a_wild_last_one(wild):
    data = {"x": np.arange(1, 11), "y": [*range(2, 20, 2), wild]}
    assert talweg.fit(data, "y", loss="huber").coefficients == pytest.approx({"(intercept)": 0, "x": 2}, abs=0.06)
    assert talweg.fit(data, "y", loss="huber", delta=1.0).target.loss.delta == 1


def test_the_default_threshold_is_lowered_no_further_than_the_noise_allows():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=100), rng.uniform(-1, 1, 100)
    model = talweg.fit({"x": x, "y": np.append(10 * x[:-1] + noise[:-1], 5000)}, "y", loss="huber")
    assert 1 < model.target.loss_in_own_units.delta < 2.2


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_a_far_row_that_lies_on_the_line_does_not_flatten_it(loss):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=199), 1e7)
    model = talweg.fit({"x": x, "y": 2 * x + rng.normal(size=200)}, "y", loss=loss)
    assert model.coefficients == pytest.approx({"(intercept)": 0, "x": 2}, abs=0.25)
