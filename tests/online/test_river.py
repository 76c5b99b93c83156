import numpy as np
import pandas as pd
import pytest
from river import checks, datasets, evaluate, feature_extraction, linear_model, metrics, preprocessing

from talweg import online
from talweg.river import Classifier, Regressor


@pytest.mark.parametrize("delay", [None, 20])
def test_progressive_validation_agrees_with_arrays(delay):
    rows, y = zip(*datasets.Phishing(), strict=True)
    found = evaluate.progressive_val_score(
        datasets.Phishing(), Classifier(classes=(False, True)), metrics.LogLoss(), delay=delay
    )
    probabilities = online.Classifier().progressive(rows, y, delay=(delay or 1) - 1)
    assert found.get() == pytest.approx(-np.log(np.where(y, probabilities[:, 1], probabilities[:, 0])).mean())


def test_in_a_pipeline_it_beats_rivers_own():
    def error(last):
        pipeline = preprocessing.StandardScaler() | last
        return evaluate.progressive_val_score(datasets.TrumpApproval(), pipeline.clone(), metrics.MAE()).get()

    assert error(Regressor(alpha=1e-6)) < error(linear_model.LinearRegression(intercept_lr=0.1))


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_rivers_checks(kind):
    checks.check_estimator(kind())


def test_river_measures_the_model_and_not_the_compiler():
    model = Classifier()
    model.learn_one({"x": 1.0}, True)
    assert model._raw_memory_usage < 2**20  # mostly the predictions that await labels; Numba adds as much again


def mixed_frame(rows=90):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    frame = pd.DataFrame(
        {
            "x": x,
            "gaps": np.where(rng.random(rows) < 0.3, np.nan, x * x),
            "count": pd.array([None if k == 3 else k for k in rng.integers(0, 4, rows)], "Int64"),
            "sky": rng.choice(["clear", "grey"], rows),
        }
    )
    return frame.set_axis(rng.permutation(rows) + 100), x + rng.normal(size=rows), rng.integers(0, 3, rows)


@pytest.mark.parametrize("columns", [["x", "gaps", "count"], ["x", "gaps", "count", "sky"]])
@pytest.mark.parametrize("target", ["amounts", "truths", "names"])
def test_many_rows_are_learned_and_predicted_as_one_by_one(target, columns):
    frame, amounts, weights = mixed_frame()
    frame = frame[columns]
    names = np.array(["low", "mid", "high"])[np.digitize(amounts, [-1, 1])]
    y = pd.Series({"amounts": amounts, "truths": amounts > 0, "names": names}[target], frame.index, name="outcome")
    one, many = ((Regressor if target == "amounts" else Classifier)() for _ in range(2))
    rows = frame.to_dict("records")
    for x, label, weight in zip(rows, y.tolist(), weights, strict=True):
        one.learn_one(x, label, w=weight)
    for part in (slice(1), slice(1, 1), slice(1, 40), slice(40, None)):
        assert len(many.predict_many(frame[part])) == len(y[part])
        many.learn_many(frame[part], y[part], w=pd.Series(weights[part]))
    expected = pd.Series([one.predict_one(x) for x in rows], frame.index, name="outcome")
    pd.testing.assert_series_equal(many.predict_many(frame), expected, rtol=1e-9)
    assert many.model.measures == pytest.approx(one.model.measures)
    if target != "amounts":
        expected = pd.DataFrame([one.predict_proba_one(x) for x in rows], frame.index)
        pd.testing.assert_frame_equal(many.predict_proba_many(frame), expected, rtol=1e-9)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_answers_come_in_the_library_that_asked(library):
    frame, amounts, _ = mixed_frame()
    module = pytest.importorskip(library)
    make = module.DataFrame if library == "polars" else module.table
    X, y = make({name: frame[name].tolist() for name in ("x", "sky")}), make({"y": amounts > 0})["y"]
    ours, expected = Classifier(), Classifier()
    ours.learn_many(X, y)
    expected.learn_many(frame[["x", "sky"]], pd.Series(amounts > 0))
    assert type(ours.predict_many(X)) is type(y)
    assert type(ours.predict_proba_many(X)) is type(X)
    np.testing.assert_allclose(
        ours.predict_proba_many(X)["True"], expected.predict_proba_many(frame[["x", "sky"]])[True]
    )


def test_a_pipeline_learns_from_sparse_counts_of_words():
    texts = pd.Series(["good fine", "bad poor poor", "fine film", "poor film"] * 10)
    y = pd.Series([True, False] * 20)
    one, many = (feature_extraction.BagOfWords() | Classifier() for _ in range(2))
    many.learn_many(texts, y, w=2)
    for text, label in zip(texts, y, strict=True):
        one[-1].learn_one(one[0].transform_one(text), label, w=2)
    np.testing.assert_allclose(many.predict_proba_many(texts)[True], [one.predict_proba_one(x)[True] for x in texts])
