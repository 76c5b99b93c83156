"""The probability above which the second of two classes is predicted."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import talweg
from talweg.cli import main


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x = random.normal(size=600)
    return {"x": x, "y": np.where(random.logistic(size=600) < 2 * x - 1, "yes", "no")}


@pytest.mark.parametrize("kind", ["linear", "additive"])
def test_a_threshold_is_kept_and_changes_only_the_labels(table, tmp_path, kind):
    plain, low = talweg.fit(table, "y", model=kind), talweg.fit(table, "y", model=kind, threshold=0.2)
    low.save(tmp_path / "m.talweg")
    low = talweg.load(tmp_path / "m.talweg")
    chance = plain.predict_proba(table)[:, 1]
    expected = np.where(chance > 0.2, "yes", "no")
    assert (plain.target.threshold, low.target.threshold) == (None, 0.2)
    assert (low.coef == plain.coef).all()
    assert (expected != plain.predict(table)).any()
    assert (low.predict(table) == expected).all()
    assert (plain.predict(table, threshold=0.2) == expected).all()
    assert (low.predict(table, threshold=0.5) == plain.predict(table)).all()
    assert low.evaluate(table) == plain.evaluate(table, threshold=0.2)
    assert low.evaluate(table)["accuracy"] == pytest.approx(np.mean(expected == table["y"]))
    assert "'yes' is predicted where its probability is above 0.2" in low.summary()


def test_held_out_accuracy_is_at_the_threshold(table):
    always = talweg.fit(table, "y", holdout=0.5, threshold=1e-9).holdout["accuracy"]
    never = talweg.fit(table, "y", holdout=0.5, threshold=1 - 1e-9).holdout["accuracy"]
    assert always + never == pytest.approx(1)


@pytest.mark.parametrize("threshold", [0, 1, -0.1, 30, float("nan"), "0.3", True])
def test_a_threshold_that_is_no_probability_is_refused_before_reading(threshold):
    with pytest.raises(talweg.InputError, match="takes a probability between 0 and 1"):
        talweg.fit("absent.csv", "y", threshold=threshold)


def test_a_threshold_needs_two_classes_with_probabilities(table):
    three = table | {"y": np.arange(600) % 3}
    for data, target, loss in (table, "x", "squared"), (table, "y", "hinge"), (three, "y", "logistic"):
        with pytest.raises(talweg.InputError, match="is for two classes under logistic loss"):
            talweg.fit(data, target, loss=loss, threshold=0.3)
        with pytest.raises(talweg.InputError, match="is for two classes under logistic loss"):
            talweg.fit(data, target, loss=loss).predict(data, threshold=0.3)


def test_the_commands_take_a_threshold(table, tmp_path, capsys):
    data, model, out = (str(tmp_path / name) for name in ("d.csv", "m.talweg", "p.csv"))
    pyarrow.csv.write_csv(pa.table(table), data)
    assert main(["fit", data, "--target", "y", "--threshold", "0.2", "-o", model]) == 0
    for flags, threshold in ([], 0.2), (["--threshold", "0.7"], 0.7):
        assert main(["predict", model, data, "-o", out, *flags]) == 0
        written = pyarrow.csv.read_csv(out).to_pydict()
        assert written["prediction"] == ["yes" if p > threshold else "no" for p in written["p_yes"]]
        capsys.readouterr()
        assert main(["evaluate", model, data, *flags]) == 0
        assert f"accuracy  {np.mean(written['prediction'] == table['y']):.6g}" in capsys.readouterr().out
