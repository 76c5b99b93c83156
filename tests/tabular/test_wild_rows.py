"""One wild target, of any size and on either side, does not move a robust fit of a table."""

import numpy as np
import pandas as pd
import pytest

import talweg

SIZES = [1e4, 1e12, 1e50]


@pytest.mark.parametrize("wild", [999999, -999999, 1e50])
def test_the_median_line_of_five_points(wild):
    model = talweg.fit({"x": [1, 2, 3, 4, 5], "y": [2, 4, wild, 8, 10]}, "y", loss="quantile", alpha=0)
    assert model.result.converged
    assert model.coefficients == pytest.approx({"(intercept)": 0, "x": 2}, abs=0.01)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("alpha", [0, 1e-4, 0.1])
@pytest.mark.parametrize("zeros", [0, 0.9])
@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_one_wild_target_barely_moves_the_fit_and_its_size_not_at_all(loss, zeros, alpha, sign):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=400), "town": rng.choice(list("pq"), 400)})
    data["y"] = (5 + 2 * data["x"] + rng.normal(size=400)) * (rng.random(400) >= zeros)

    def predictions(table):
        model = talweg.fit(table, "y", loss=loss, alpha=alpha)
        assert model.result.converged
        return model.predict(data)

    clean = predictions(data)
    first, *others = (predictions(data.assign(y=data["y"].mask(data.index == 7, sign * size))) for size in SIZES)
    assert np.abs(first - clean).max() < 0.05 * data["y"].std()
    for each in others:
        assert np.abs(each - first).max() < 0.01 * data["y"].std()


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_one_wild_target_does_not_sway_the_choice_of_alpha(loss, memory):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(1500, 60))).add_prefix("x")
    data["y"] = data["x0"] / 5 + rng.normal(size=1500)
    clean, wild = (
        talweg.fit(table, "y", loss=loss, alpha="auto", memory=memory).training.alpha
        for table in (data, data.assign(y=data["y"].mask(data.index == 1499, -1e30)))
    )
    assert clean / 3 < wild < 3 * clean
