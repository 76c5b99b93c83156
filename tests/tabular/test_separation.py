import numpy as np
import pytest

import talweg

X, NOISE = np.random.default_rng(0).normal(size=(2, 600))
RARE = np.arange(600) < 3


@pytest.mark.parametrize("towns", [3, 40])
@pytest.mark.parametrize(
    ("loss", "y"),
    [("logistic", X + NOISE > 0), ("logistic", np.digitize(X / 3 + NOISE, [-0.4, 0.4])), ("poisson", 2 * (NOISE > 0))],
)
def test_a_rare_category_with_one_outcome_is_named(loss, y, towns):
    town = np.where(RARE, "rare", [f"t{i % towns}" for i in range(600)])
    y = np.where(RARE, 0, y)
    y[3 : 3 + 3 * towns] = np.unique(y)[[0, 1, -1]].repeat(towns)  # every other town has every outcome
    with pytest.warns(talweg.ConvergenceWarning, match="without limit: 'town=rare'. To fit"):
        talweg.fit({"x": X, "town": town, "y": y}, "y", loss=loss, alpha=0)


def test_a_number_is_named_only_if_it_separates_alone():
    with pytest.warns(talweg.ConvergenceWarning, match="separable.*without limit: 'x'. To fit"):
        talweg.fit({"x": X, "z": NOISE, "same": 0 * X, "y": X > 1}, "y", alpha=0)
    with pytest.warns(talweg.ConvergenceWarning, match=r"Set alpha above 0\.$"):
        talweg.fit({"x": X, "z": NOISE, "y": X > NOISE}, "y", alpha=0)
