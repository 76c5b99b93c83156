"""A stream's predictions do not depend on the unit of a column, of the weights, of the target or of the exposure."""

import json

import numpy as np
import pandas as pd
import pytest

ROWS = 300


@pytest.mark.parametrize(
    "options", ["", "--alpha 0.01 --l1-ratio 0.5 --interact x:z", "--delay 7", "--optimizer adagrad"]
)
@pytest.mark.parametrize("loss", ["logistic", "squared", "huber", "quantile", "poisson", "gamma", "tweedie"])
def test_units_change_nothing(run, loss, options):
    rng = np.random.default_rng(len(loss) + len(options))
    x, z = rng.normal(3, size=ROWS), rng.exponential(size=ROWS) * (rng.random(ROWS) < 0.4)
    table = pd.DataFrame({"x": x, "z": z, "w": rng.uniform(0.5, 2, ROWS), "e": rng.uniform(0.2, 3, ROWS)})
    y = rng.gamma(2, np.exp(0.4 * x - 0.3 * z - 2))
    has_exposure = loss in ("poisson", "tweedie")
    table["y"] = rng.poisson(y * table.e) * (table.index > 2) if has_exposure else y > 1 if loss == "logistic" else y
    command = f"stream t.csv --target y --weight w --loss {loss} {options} --predictions p.csv --json"

    def predicted(**units):
        table.assign(**{name: table[name] * unit for name, unit in units.items()}).to_csv("t.csv", index=False)
        measures = json.loads(run(command + " --exposure e" * has_exposure).out)
        # No prediction can have the target's unit before a target other than zero has been learned from.
        found = pd.read_csv("p.csv").iloc[(table.y > 0).argmax() + 8 :, -1]
        error = measures.get("progressive_mae", 0) * (units.get("e", 1) if has_exposure else 1)  # it is of the rate
        return np.append(found, error) / units.get("y", 1)

    expected = predicted()
    for _ in range(2):
        units = {name: 10 ** rng.uniform(-9, 9) for name in "xzwe" + "y" * (loss != "logistic")}
        np.testing.assert_allclose(predicted(**units), expected, rtol=1e-7, atol=1e-10, err_msg=str(units))
