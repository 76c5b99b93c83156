import doctest
import math
import pickle
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp

import talweg
from talweg import InputError, LinearClassifier, LinearRegressor, optim, schedules
from talweg.online import Classifier, Regressor, models
from talweg.saving import container

N = 600


class Sign(optim.Rule):
    def step(self, w, g, state, rate, k):
        return w - rate * optim.sign(g), state


def made(n=N, seed=0):
    """Columns that are always, mostly and seldom there, and their score."""
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 1, (n, 4)) * (rng.random((n, 4)) < [1, 0.8, 0.4, 0.1])
    return rng, X, X @ [1.0, -1.0, 0.5, 2.0] - 0.6


def labelled(n=N, classes=2):
    rng, X, z = made(n)
    return X, np.array(list("cab"))[np.digitize(z + rng.logistic(size=n) / 2, [0, 1.5][: classes - 1])]


def dicts(X):
    return [{j: value for j, value in enumerate(row) if value} for row in X.tolist()]


def state(model):
    return {name: array.tolist() for name, array in model.__getstate__()["arrays"].items()}


def log_loss(probabilities, y):
    return -np.log(np.where(y, probabilities[:, 1], probabilities[:, 0])).mean()


def test_docstring_examples():
    outcome = doctest.testmod(models)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("classes", [2, 3])
def test_dicts_and_every_kind_of_array_predict_alike(delay, classes):
    X, y = labelled(classes=classes)
    X[100:110] = X[100]  # rows that look alike must not take each other's labels
    model, rows, expected = Classifier(), dicts(X), []
    for i, row in enumerate(rows):
        expected.append(model.predict_proba_one(row))
        if i >= delay:
            model.learn_one(rows[i - delay], y[i - delay])
    expected = [[found.get(label, 0.0 if found else 1 / classes) for label in model.classes] for found in expected]
    for given in (X, sp.csc_array(X), pd.DataFrame(np.where(X, X, np.nan)), rows):
        np.testing.assert_allclose(Classifier().progressive(given, y, delay=delay), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("rule", "step"),
    [
        (optim.SGD(schedules.Power(0.1)), lambda g, G, k: 0.1 / math.sqrt(k) * g),
        (optim.AdaGrad(0.3), lambda g, G, k: 0.3 * g / (np.sqrt(G) + 1e-10)),
        (Sign(0.01), lambda g, G, k: 0.01 * np.sign(g)),
    ],
)
def test_a_given_rate_runs_the_rule_as_published(rule, step):
    rng, X, y = made()
    weight, w, G, expected = rng.uniform(0.5, 2, N), np.zeros(5), np.zeros(5), []
    for k, (x, target, s) in enumerate(zip(np.column_stack([X, np.ones(N)]), y, weight, strict=True), 1):
        expected.append(x @ w)
        g = s * (x @ w - target) * x
        G += g * g
        w -= step(g, G, k)
    np.testing.assert_allclose(Regressor(optimizer=rule).progressive(X, y, weight), expected, atol=1e-9)


@pytest.mark.parametrize(
    "optimizer", ["auto", "adagrad", "sgd", "averaged-sgd", "adam", optim.SGD(schedules.Inverse(1, 9))]
)
@pytest.mark.parametrize("delay", [0, 5])
def test_chunks_and_saving_change_no_bit(optimizer, delay, tmp_path):
    X, y = labelled(200, classes=3)
    y[:120][y[:120] == "b"] = "a"
    whole = Classifier(optimizer=optimizer, alpha=1e-3, l1_ratio=0.5)
    expected = whole.progressive(X, y, delay=delay)
    for size in (1, 7, 100):
        model = Classifier(optimizer=optimizer, alpha=1e-3, l1_ratio=0.5)
        for start in range(0, 200, size):
            found = model.progressive(X[start : start + size], y[start : start + size], delay=delay)
            if size == 100:
                model.save(tmp_path / "model")
                model = talweg.load(tmp_path / "model")
            elif size == 7:
                model = pickle.loads(pickle.dumps(model))
        assert state(model) == state(whole)
        np.testing.assert_array_equal(found, expected[-len(found) :])


def test_a_late_label_finds_its_prediction_whatever_the_row_holds():
    _, X, z = made(300)
    odd = [math.nan, np.float32(2), None, np.True_, "text", math.nan, pd.NA, 3, 0.5]
    rows = [{"x": x, "odd": odd[i % 9]} for i, x in enumerate(X[:, 0])]
    model, found = Regressor(), []
    for i, row in enumerate(rows):
        found.append(model.predict_one(row))
        model = model if i % 4 else pickle.loads(pickle.dumps(model))
        if i >= 10:
            model.learn_one(rows[i - 10], z[i - 10])
    np.testing.assert_allclose(found, Regressor().progressive(rows, z, delay=10), atol=1e-9)


def test_pickling_does_not_change_how_many_predictions_are_kept():
    whole, model = Regressor(), Regressor()
    for i in range(5000):
        model = pickle.loads(pickle.dumps(model)) if i == 3000 else model
        assert model.predict_one({"x": i}) == whole.predict_one({"x": i})
    assert state(model) == state(whole)


def test_a_frames_own_types_are_kept():
    frame = pd.DataFrame({"n": pd.array([1, None, 2, 3] * 9, "Int64"), "zip": pd.Categorical([10, 20, None, 10] * 9)})
    rows, y = [{"n": 1, "zip": "10"}, {"zip": "20"}, {"n": 2}, {"n": 3, "zip": "10"}] * 9, np.arange(36.0) % 4
    np.testing.assert_allclose(Regressor().progressive(frame, y), Regressor().progressive(rows, y))
    numbers = [{"n": row.get("n")} for row in rows]
    np.testing.assert_allclose(Regressor().progressive(frame[["n"]], y), Regressor().progressive(numbers, y))
    with pytest.raises(InputError, match="more than one column named 'n'"):
        Regressor().progressive(frame[["n", "n"]], y)


@pytest.mark.parametrize("label", [math.nan, None, pd.NA, 0.5, math.inf, {}])
def test_what_is_no_label_is_refused(label):
    model = Classifier()
    with pytest.raises(InputError, match="label"):
        model.learn_one({"x": 1}, label)
    with pytest.raises(InputError, match="label"):
        model.progressive(np.ones((2, 1)), ["a", label])
    assert model.classes == ()


def test_dicts_with_text_resume_from_a_file(tmp_path):
    _, X, z = made(200)
    rows = [{"x": a, ("t", 1): b or None, "kind": f"k{i % 9}"} for i, (a, b, _, _) in enumerate(X)]
    whole, model = (Regressor("huber", interact=["x:kind"], hash_bits=3) for _ in range(2))
    for i, (row, y) in enumerate(zip(rows, z, strict=True)):
        assert model.predict_one(row) == whole.predict_one(row)
        if i == 100:
            model.save(tmp_path / "model")
            model = talweg.load(tmp_path / "model")
        model.learn_one(row, y)
        whole.learn_one(row, y)
    assert state(model) == state(whole)
    assert "x × kind=k" in model.summary()


@pytest.mark.parametrize("optimizer", ["auto", "adagrad", "sgd", "averaged-sgd", "adam"])
@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
def test_units_do_not_matter(optimizer, loss):
    rng, X, z = made(1500)
    y = z + rng.normal(0, 0.3, len(z))
    plain = Regressor(loss, optimizer=optimizer).progressive(X, y)
    wild = X * [2.0**-30, 2.0**40, 1, 8] + [2.0**-20, 0, 0, 0]
    found = Regressor(loss, optimizer=optimizer).progressive(wild, y * 2.0**-50 + 2.0**-45, np.full(len(y), 1e6))
    assert np.abs((found[1:] - 2.0**-45) * 2.0**50 - plain[1:]).mean() < 1e-3
    assert np.mean((plain - y)[-500:] ** 2) < 2 * 0.3**2


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
def test_log_links_learn_at_any_size(loss, optimizer):
    rng, X, z = made(3000)
    mean = 1e7 * np.exp(z / 3)
    found = Regressor(loss, optimizer=optimizer).progressive(X, mean * rng.gamma(10, 0.1, len(z)))
    assert np.abs(np.log(found / mean))[-500:].mean() < 0.06


def test_timestamps_constants_missing_keys_and_glitches_do_no_harm():
    rng, model, errors = np.random.default_rng(0), Regressor(), []
    for i in range(4000):
        x = rng.normal()
        row = {"time": 1.7e9 + i, "one": 1, "level": 1e6 + x, "noise": 1e30 if i == 500 else rng.standard_cauchy()}
        if i % 10 == 3:
            del row["level"]
        errors.append((model.predict_one(row) - 2 * x * ("level" in row)) ** 2)
        model.learn_one(row, 1e20 if i == 900 else 2 * x)
    assert np.mean(errors[-1000:]) < 0.03


@pytest.mark.parametrize("delay", [0, 48])
def test_it_follows_drift(delay):
    rng, X, z = made(6000)
    y = 3 * z * np.repeat([1, -1, 1], 2000) > rng.logistic(size=6000)
    fixed = log_loss(LinearClassifier().fit(X, y).predict_proba(X), y)
    assert log_loss(Classifier().progressive(X, y, delay=delay), y) < 0.7 * fixed


def test_late_labels_do_not_flatter_the_fast_learners():
    """Runs of one label are easy to follow at once, and say nothing of a label 100 rows on."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8000, 2)), np.repeat(rng.random(400) < 0.5, 20)
    assert log_loss(Classifier().progressive(X, y), y) < 0.5
    assert log_loss(Classifier().progressive(X, y, delay=100), y) < 1.05 * math.log(2)


def test_a_strong_penalty_leaves_the_constant_model():
    _, X, z = made(3000)
    for l1_ratio in (0, 1):
        found = Regressor(alpha=100, l1_ratio=l1_ratio).progressive(X, z)
        assert found[-500:].std() < 0.1 * z.std()


def test_interactions_learn_a_product():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = X[:, 0] * X[:, 1]
    found = Regressor(interact=[(0, 1)]).progressive(X, y)
    assert np.mean((found - y)[-200:] ** 2) < 0.01
    named = Regressor(interact="a:b").progressive(pd.DataFrame(X, columns=["a", "b"]), y)
    np.testing.assert_allclose(named, found, atol=1e-9)


def test_hashing_bounds_the_features_and_prediction_adds_none():
    model = Classifier(hash_bits=4)
    for i in range(500):
        model.predict_one({"unseen": f"v{i}"})
        model.learn_one({"id": f"v{i}"}, i % 2 == 0)
    assert len(state(model)["columns"]) == 1 + 2 * 2**4


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_classes_may_come_late(loss):
    model = Classifier(loss)
    assert (model.predict_one({"x": 1}), model.predict_proba_one({})) == (None, {})
    for label in [*"a" * 5, *"ab" * 50, *"abcd" * 100]:
        model.learn_one({"seen": label}, label)
    assert [model.predict_one({"seen": label}) for label in "abcd"] == list(model.classes) == list("abcd")
    assert sum(model.predict_proba_one({"new": 3}).values()) == pytest.approx(1)


def test_one_row_has_the_same_probabilities_while_others_wait():
    (X, y), model = labelled(), Classifier()
    model.progressive(X, y, delay=3)
    found = model.predict_proba_one(dicts(X)[0])
    assert [found[label] for label in model.classes] == pytest.approx(model.progressive(X[:1], y[:1], delay=3)[0])


def test_a_boolean_implies_both_classes():
    model = Classifier()
    model.learn_one({"x": 1}, np.True_)
    assert 0.5 < model.predict_proba_one({"x": 1})[True] < 1
    assert model.classes == (False, True)


@pytest.mark.parametrize("first", [0, 1])
def test_effects_point_toward_the_higher_label(first):
    model = Classifier()
    for i in range(first, 100):
        model.learn_one({"x": i % 2 + i / 1000}, i % 2)
    assert "toward 1:\n  x +" in re.sub(r"(?<=x) +", " ", model.summary())


def test_measures_are_those_of_the_predictions():
    rng, X, z = made()
    model, weight = Regressor(), rng.integers(0, 3, N) + (np.arange(N) == 0)
    error = (model.progressive(X, z, weight, delay=3) - z)[4:-3]
    assert model.measures["mae"] == pytest.approx(np.average(np.abs(error), weights=weight[4:-3]))


def test_a_zero_gradient_leaves_it_able_to_learn():
    model, (_, X, z) = Regressor(), made(3000)
    assert not model.progressive(np.zeros((100_000, 4)), np.zeros(100_000)).any()
    assert np.mean((model.progressive(X, z) - z)[-500:] ** 2) < 0.05 * z.var()


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda m, X, y: m.progressive(np.column_stack([X, X]), y), "8 columns, and the earlier rows had 4"),
        (lambda m, X, y: m.progressive(np.where(X > 3, np.nan, X), y), "NaN in row .*, column"),
        (lambda m, X, y: m.progressive(X, y[1:]), "y has the shape"),
        (lambda m, X, y: m.progressive(X, y, delay=-1), "delay must"),
        (lambda m, X, y: m.progressive(X, y, -np.ones(N)), "sample_weight holds -1"),
        (lambda m, X, y: m.progressive(X, -y), "zero or more under the poisson"),
        (lambda m, X, y: m.learn_one({0: math.inf}, 1), "feature 0 is inf"),
        (lambda m, X, y: m.learn_one({"new": math.inf}, 1), "feature 'new' is inf"),
        (lambda m, X, y: m.learn_one({"when": pd.Timestamp(0)}, 1), "timestamp"),
        (lambda m, X, y: m.learn_one({0: b"3"}, 1), "must be a number"),
        (lambda m, X, y: m.learn_one(X[0], 1), "must be a dict"),
        (lambda m, X, y: m.learn_one({0: 1}, math.nan), "NaN"),
        (lambda m, X, y: m.learn_one({0: 1}, 1, w=-1), "weight w"),
    ],
)
def test_bad_rows_are_refused_and_change_nothing(act, message):
    model, (_, X, z) = Regressor("poisson"), made()
    model.progressive(X, np.exp(z))
    before = state(model)
    with pytest.raises(InputError, match=message):
        act(model, X, np.exp(z))
    model.progressive(X, np.exp(z), np.zeros(N))
    model.learn_one({"other": 1}, 1, w=0)
    assert state(model) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "nesterov"}, "cannot learn row by row"),
        ({"optimizer": optim.SGD(schedules.Plateau(0.1))}, "Plateau"),
        ({"optimizer": Sign()}, "no automatic rate"),
        ({"alpha": "auto"}, "alpha must be a number"),
        ({"interact": ["a"]}, "pairs"),
        ({"hash_bits": 0}, "hash_bits"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Regressor(**options)


def test_too_high_a_rate_is_reported():
    with pytest.raises(InputError, match="diverged after"):
        Regressor(optimizer=optim.SGD(10.0)).progressive(*made()[1:])


def test_a_users_rule_is_pickled_and_never_saved(tmp_path):
    model = Regressor(optimizer=Sign(0.1))
    with pytest.raises(InputError, match="use pickle"):
        model.save(tmp_path / "model")
    assert state(pickle.loads(pickle.dumps(model))) == state(model)


@pytest.mark.parametrize(
    "name", ["commons", "weights", "memory0", "issued", "backlog_slots", "backlog_facts", "progress"]
)
def test_a_file_whose_parts_disagree_is_refused(name, tmp_path):
    model, path = Classifier(), tmp_path / "model"
    model.progressive(*labelled(), delay=3)
    model.save(path)
    saved = container.read(path)
    wrong = saved.arrays[name] + 50 if "backlog" in name else saved.arrays[name][1:]
    container.write(path, saved.kind, saved.description, saved.arrays | {name: wrong})
    with pytest.raises(InputError, match="damaged"):
        talweg.load(path)


class TestPartialFit:
    @pytest.mark.parametrize("optimizer", ["auto", "adam", "averaged-sgd"])
    def test_chunks_layouts_and_pickling_give_the_same_bits(self, optimizer):
        X, y = labelled(200, classes=3)
        whole = LinearClassifier(optimizer=optimizer).partial_fit(X, y)
        for size, given in ((1, X), (7, sp.csr_array(X)), (100, X)):
            model = LinearClassifier(optimizer=optimizer)
            for start in range(0, 200, size):
                model = pickle.loads(
                    pickle.dumps(model.partial_fit(given[start : start + size], y[start : start + size]))
                )
            np.testing.assert_array_equal(model.coef_, whole.coef_)
            np.testing.assert_array_equal(model.intercept_, whole.intercept_)
        assert (whole.result_.gap, whole.result_.converged) == (math.inf, False)

    def test_a_given_rate_is_an_unshuffled_epoch(self):
        X = np.random.default_rng(0).normal(size=(N, 3))
        options = {"optimizer": optim.Adam(0.01), "alpha": 0.1, "l1_ratio": 0.3}
        epoch = LinearRegressor(**options, shuffle=False, max_epochs=1, tol=0).fit(X, X[:, 0] + 1)
        np.testing.assert_allclose(
            LinearRegressor(**options).partial_fit(X, X[:, 0] + 1).coef_, epoch.coef_, atol=1e-12
        )

    @pytest.mark.parametrize(
        "options", [{}, {"alpha": 0.5}, {"alpha": 0.2, "l1_ratio": 1}, {"fit_intercept": False}, {"loss": "poisson"}]
    )
    def test_one_pass_nears_the_optimum_in_any_units(self, options):
        rng, X, z = made(20_000)
        X, offset = X * [1e4, 1, 1e-3, 1] + [1e6 * options.get("fit_intercept", 1), 0, 0, 0], rng.normal(size=len(z))
        y = rng.poisson(np.exp(z / 3 + offset)) if "loss" in options else 30 * (z + rng.normal(size=len(z))) + offset
        best = LinearRegressor(**options).fit(X, y, offset=offset).predict(X)
        found = LinearRegressor(**options).partial_fit(X, y, offset=offset).predict(X)
        assert (found - best).std() + abs((found - best).mean()) < 0.2 * best.std()

    def test_awkward_batches(self):
        X, y = labelled(3000, classes=3)
        model = LinearClassifier().partial_fit(X[y == "c"][:5], y[y == "c"][:5])
        assert (set(model.predict(X)), model.predict_proba(X).shape) == ({"c"}, (3000, 1))
        assert model.partial_fit(X[y != "b"], y[y != "b"]).score(X[y != "b"], y[y != "b"]) > 0.75
        before = pickle.dumps(model._partial)
        model.partial_fit(X, y, sample_weight=np.zeros(3000))
        with pytest.raises(ValueError, match="8 features"):
            model.partial_fit(np.column_stack([X, X]), y)
        with pytest.raises(InputError, match="all text or all numbers"):
            model.partial_fit(X[:2], [0, 1])
        assert pickle.dumps(model._partial) == before
        assert model.partial_fit(X, y).classes_.tolist() == ["a", "b", "c"]
        assert model.score(X, y) > LinearClassifier().fit(X, y).score(X, y) - 0.02

    def test_it_goes_on_from_a_fit_and_a_fit_starts_afresh(self):
        X, y = labelled(3000)
        model = LinearClassifier().fit(X, y)
        fitted = model.predict_proba(X)
        assert np.abs(model.partial_fit(X[:20], y[:20]).predict_proba(X) - fitted).mean() < 0.02
        assert model.partial_fit(X, np.where(y == "a", "c", "a")).score(X, y) < 0.2
        np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), fitted)

    @pytest.mark.parametrize("options", [{"optimizer": "gradient-descent"}, {"class_weight": "balanced"}])
    def test_what_needs_all_the_rows_is_refused(self, options):
        with pytest.raises(InputError, match=r"row by row|a weight for each label"):
            LinearClassifier(**options).partial_fit(*labelled())


def test_an_arrow_table_predicts_as_its_rows_do():
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=N).tolist(), rng.integers(3, size=N).tolist()
    y = [a + b > 1 for a, b in zip(x, kind, strict=True)]
    x[5] = kind[7] = None
    table = pa.table({"x": x, "kind": pa.array(kind).dictionary_encode(), "y": y})
    rows = [{"x": a, "kind": None if b is None else str(b)} for a, b in zip(x, kind, strict=True)]
    for names in (["x"], ["x", "kind"]):
        expected = Classifier().progressive([{name: row[name] for name in names} for row in rows], y)
        np.testing.assert_allclose(Classifier().progressive(table.select(names), table["y"]), expected, atol=1e-9)


def test_numbers_left_as_text_are_pointed_out_once(caplog):
    model = Regressor()
    for i in range(60):
        model.learn_one({"price": f"{i / 7:.3f}", "postcode": str(i), "version": f"1.{i % 3}"}, 1.0)
    assert len(caplog.messages) == 1 and "'price' holds numbers as text" in caplog.text


def test_long_rows_are_scaled_as_short_ones_are():
    """Zeros are no entries, but they make a dense row long enough to be scaled in vectors, in more than one block."""
    rng = np.random.default_rng(0)
    X = rng.normal([0, 5, 100, 1, 2, 3], 1, (N, 6)) * (rng.random((N, 6)) < [1, 0.9, 0.6, 0.45, 0.1, 1])
    y = X @ rng.normal(size=6) + rng.normal(size=N)
    wide = np.zeros((N, 6 * 32))
    wide[:, ::32] = X
    np.testing.assert_allclose(Regressor().progressive(wide, y), Regressor().progressive(X, y), rtol=1e-7, atol=1e-7)
