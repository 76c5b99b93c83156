"""Many classes take memory in proportion to the model, and a model that would not fit is refused before it grows."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import talweg
from talweg import InputError, online
from talweg.cli import main
from talweg.incremental import memory
from talweg.tabular.stream import columns, session


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "usable_memory", lambda: 6e6)


def stream(tmp_path, text, options):
    (tmp_path / "data").write_text(text)
    return main(["stream", str(tmp_path / "data"), "-o", str(tmp_path / "model"), *options.split()])


def test_a_thousand_classes_take_little_more_than_the_model():
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(2000) % 1000)
    X = np.column_stack([y + rng.normal(size=len(y)), rng.normal(size=len(y))])
    talweg.LinearClassifier().partial_fit(X[:5], y[:5])  # loads the kernel
    tracemalloc.start()
    model = talweg.LinearClassifier().partial_fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.coef_.shape == (1000, 2)
    assert peak < 10e6  # the model takes 1 MB, and one score for each row and class 16 MB


def test_spare_room_for_classes_changes_no_bit():
    """A model that was loaded has other room than one that has grown, and dicts take another way than arrays."""
    rng = np.random.default_rng(1)
    y = rng.integers(0, np.arange(200) // 4 + 2)
    X = rng.normal(size=(200, 3)) + y[:, None]
    whole, parts, single = online.Classifier(), online.Classifier(), online.Classifier()
    whole.learn_many(X, y)
    for start in range(0, 200, 25):
        parts = pickle.loads(pickle.dumps(parts))
        parts.learn_many(X[start : start + 25], y[start : start + 25])
    for row, label in zip(X.tolist(), y.tolist(), strict=True):
        single.learn_one(dict(enumerate(row)), label)
    np.testing.assert_equal(parts.predict_proba_many(X), whole.predict_proba_many(X))
    assert single.measures == pytest.approx(whole.measures, rel=1e-12)


def test_the_command_answers_many_classes_in_pieces(tmp_path, monkeypatch):
    rng = np.random.default_rng(2)
    text = "x,y\n" + "".join(f"{k + rng.normal():.2f},c{k}\n" for k in rng.integers(0, 40, 300))
    assert stream(tmp_path, text, f"--target y --predictions {tmp_path / 'whole.csv'}") == 0
    monkeypatch.setattr(session, "SCORES_AT_ONCE", 500)
    assert stream(tmp_path, text, f"--target y --predictions {tmp_path / 'pieces.csv'}") == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "pieces.csv"), pd.read_csv(tmp_path / "whole.csv"))


@pytest.mark.usefixtures("small_machine")
def test_what_would_not_fit_is_refused_and_changes_nothing():
    model = online.Classifier(classes=range(100))
    model.learn_one({"x": 1.0}, 0)
    before = pickle.dumps(model)
    wide = dict.fromkeys(range(200), 1.0)
    for attempt in (
        lambda: model.learn_one(wide, 1),
        lambda: model.learn_one(wide, 100),
        lambda: model.learn_many([wide], [100]),
        lambda: model.progressive([{"x": 1.0}] * 1000, [1] * 1000, delay=900),
        lambda: talweg.LinearClassifier().partial_fit(np.eye(200), np.arange(200)),
    ):
        with pytest.raises(InputError, match="the limit is 1/3 of the memory, 2 MB"):
            attempt()
        assert pickle.dumps(model) == before


@pytest.mark.usefixtures("small_machine")
def test_only_what_is_used_counts_toward_the_limit():
    online.Classifier().learn_many(sparse.eye_array(5, 10**6, format="csr"), [0, 1, 2, 3, 4])
    online.Classifier(hash_bits=4, classes=range(100)).learn_one(dict.fromkeys(range(1000), 1.0), 0)
    online.Regressor().progressive(np.eye(3), [1.0, 2.0, 3.0], delay=10**30)


@pytest.mark.usefixtures("small_machine")
def test_the_command_names_an_option_that_makes_it_fit(tmp_path, capsys):
    text = "".join(f"{k} | word{k}\n" for k in range(1, 101))
    assert stream(tmp_path, text, "--loss logistic --skip-bad-lines") == 2
    assert "100 features and 100 classes would take 3 MB" in capsys.readouterr().err
    assert stream(tmp_path, text, "--loss logistic --hash-bits 4") == 0
    assert stream(tmp_path, text, "--loss logistic --optimizer adagrad") == 0


def test_products_are_made_in_portions_and_one_row_has_a_limit(tmp_path, capsys, monkeypatch):
    text = "".join(f"{k} |a {' '.join(f'w{j}' for j in range(k))} |b p q\n" for k in range(2, 30))
    assert stream(tmp_path, text, "--interact a:b") == 0
    expected = talweg.load(tmp_path / "model").predict(tmp_path / "data")
    monkeypatch.setattr(columns, "PRODUCTS_AT_ONCE", 50)
    assert stream(tmp_path, text, "--interact a:b") == 0
    np.testing.assert_array_equal(talweg.load(tmp_path / "model").predict(tmp_path / "data"), expected)
    monkeypatch.setattr(columns, "MAX_PRODUCTS_IN_ROW", 50)
    assert stream(tmp_path, text, "--interact a:b") == 2
    assert "line 25: --interact makes 52 products of this row, and the limit is 50" in capsys.readouterr().err
