"""An additive model's options, its file, and the places where its rows can be."""

import json
import logging
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import talweg
from talweg.cli import main
from talweg.glm.additive import fit as additive_fit
from talweg.wording import progress


@pytest.fixture(scope="module")
def table(made):
    table, score, random = made()
    return table.assign(y=random.normal(score, 0.5))


@pytest.fixture(scope="module")
def model(table):
    return talweg.fit(table, "y", model="additive", interact=[("useless", "b")])


def test_a_found_pair_has_no_p_value_and_a_named_one_stays_with_its_own(model):
    terms = model.terms
    assert set(terms["a"]) == {"kind", "edf", "importance", "penalty", "p_value"}
    assert terms["a × c"]["p_value"] is None
    assert terms["useless × b"]["p_value"] > 0.01 > terms["a"]["p_value"]
    assert (terms["id"]["edf"], terms["id"]["importance"], terms["id"]["penalty"]) == (0, 0, np.inf)
    assert "given the knots, pairs and penalties" in " ".join(model.summary().split())


@pytest.mark.parametrize("most", [0, 1, 2])
def test_pairs_limits_those_that_are_found(table, most):
    y = table.y + table.a * table.useless + table.useless * (table.c == "q")
    terms = talweg.fit(table.assign(y=y), "y", model="additive", pairs=most).terms
    assert sum(term["kind"] == "pair" for term in terms.values()) == most


def test_a_saved_or_pickled_model_is_the_same(model, table, tmp_path):
    model.save(tmp_path / "model")
    for again in (talweg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.predict(table), model.predict(table))
        assert (again.terms, again.summary(full=True)) == (model.terms, model.summary(full=True))


def test_rows_on_disk_or_on_a_cluster_give_the_same_model(model, table, tmp_path):
    from distributed import Client

    for i, start in enumerate(range(0, len(table), 1000)):
        table[start : start + 1000].to_csv(tmp_path / f"{i}.csv", index=False)
    with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        for place, words in (({"memory": "1MB"}, "temporary file"), ({"cluster": client}, "2 Dask workers")):
            other = talweg.fit(tmp_path / "*.csv", "y", model="additive", interact="useless:b", **place)
            assert other.result.converged and words in other.training.held
            np.testing.assert_allclose(other.predict(table), model.predict(table), atol=1e-4)


@pytest.mark.parametrize("place", [{}, {"memory": "1MB"}])
def test_terms_that_were_chosen_on_a_sample_are_fitted_to_all_rows(made, monkeypatch, place):
    monkeypatch.setattr(additive_fit, "CHOOSING_ROWS", 1500)
    table, score, random = made(12_000)
    y = random.normal(score)
    model = talweg.fit(table.assign(y=y), "y", model="additive", **place)
    assert model.result.converged and "a × c" in model.terms
    assert np.sqrt(np.mean((model.predict(table) - score) ** 2)) < 0.09  # the sample alone would leave 0.15


def test_an_interrupt_keeps_the_terms_found_so_far(table, caplog):
    def interrupt(record):
        if record.getMessage().startswith("searching"):
            raise KeyboardInterrupt
        return False

    progress.addFilter(interrupt)
    try:
        with caplog.at_level(logging.INFO, progress.name), pytest.warns(talweg.ConvergenceWarning, match="Interrupted"):
            model = talweg.fit(table, "y", model="additive")
    finally:
        progress.removeFilter(interrupt)
    assert (model.result.status, model.result.gap) == ("interrupted", np.inf)
    expected = talweg.fit(table, "y", model="additive", pairs=0).predict(table)
    assert np.abs(model.predict(table) - expected).mean() < 0.03


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"increasing": "c"}, "increasing needs numbers, and column 'c' holds categories"),
        ({"decreasing": "a", "categorical": "a"}, "decreasing needs numbers"),
        ({"linear": "c"}, "linear needs numbers"),
        ({"increasing": "a,b", "decreasing": ["b"]}, "'b' is given to both increasing and decreasing"),
        ({"linear": "a", "bins": "a"}, "both linear and bins"),
        ({"increasing": "y"}, "not among the features"),
        ({"increasing": "nowhere"}, "no column 'nowhere'"),
        ({"increasing": "a", "target": "c"}, "there are 4 classes"),
        ({"target": "id"}, "at most 30 classes"),
        ({"interact": "a:a"}, "no pair with itself"),
        ({"interact": "a:id", "text": "id"}, "cannot pair the text"),
        ({"pairs": -1}, "pairs must be a whole number"),
        ({"alpha": 0.1}, "leave alpha out"),
        ({"l1_ratio": 1}, "leave l1_ratio out"),
        ({"optimizer": "sgd"}, "leave optimizer out"),
        ({"reference": {"c": "p"}}, "leave reference out"),
        ({"errors": "robust"}, "leave errors out"),
        ({"bins": {"a": [1, 0]}}, "rising numbers"),
        ({"bins": {"a": [np.nan]}}, "rising numbers"),
        ({"model": "trees"}, "linear or additive"),
        ({"model": "linear", "increasing": "a"}, "increasing needs model="),
        ({"model": "linear", "pairs": 3}, "pairs needs model="),
    ],
)
def test_contradictory_options_are_refused(table, options, words):
    with pytest.raises(talweg.InputError, match=words):
        talweg.fit(table, **{"target": "y", "model": "additive", **options})


def test_too_many_columns_are_refused_before_a_row_is_used():
    with pytest.raises(talweg.InputError, match="at most 300 columns"):
        talweg.fit({f"x{j}": [1.0, np.inf] for j in range(302)}, "x0", model="additive")


@pytest.mark.parametrize("kind", ["linear", "additive"])
@pytest.mark.parametrize(
    ("bins", "edges"),
    [({"a": [-1, 0.5]}, [-1, 0.5]), ("a:-1,0.5,b:2", [-1, 0.5]), ("a:1,", [1]), ({"a": [-np.inf, 1, np.inf]}, [1])],
)
def test_own_edges_make_steps_in_either_model(table, kind, bins, edges):
    model = talweg.fit(table[["a", "b", "y"]], "y", model=kind, bins=bins)
    a = np.sort([*np.linspace(-3, 3, 50), *edges])
    steps = np.flatnonzero(np.diff(model.predict({"a": a, "b": np.ones(len(a))})))
    assert list(a[steps]) == edges  # an edge is the highest value of its bin


def test_the_command_gives_the_model_that_python_does(table, tmp_path, capsys):
    table.to_csv(path := tmp_path / "data.csv", index=False)
    flags = "--model additive --pairs 1 --increasing b --linear useless --bins a:-1,0,1 --holdout 0.2 --json"
    assert main(["fit", str(path), "--target", "y", *flags.split(), "--report", str(tmp_path / "page.html")]) == 0
    options = {"pairs": 1, "increasing": "b", "linear": "useless", "bins": {"a": [-1, 0, 1]}, "holdout": 0.2}
    expected, printed = talweg.fit(path, "y", model="additive", **options), json.loads(capsys.readouterr().out)
    assert printed["holdout"] == expected.holdout
    assert printed["terms"]["b"] == expected.terms["b"]
    assert "a × c" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_linear_model_has_terms_too(table):
    table = table.drop(columns="id")
    terms = talweg.fit(table, "y", alpha=0).terms
    X = pd.get_dummies(table.drop(columns="y"), drop_first=True, dtype=float)
    peer = sm.OLS(table.y, sm.add_constant(X)).fit()
    levels = X.filter(like="c_")
    assert terms["useless"]["p_value"] == pytest.approx(peer.pvalues["useless"], rel=1e-5)
    assert terms["b"]["importance"] == pytest.approx(peer.params["b"] * table.b.std(ddof=0), rel=1e-6)
    assert terms["c"]["importance"] == pytest.approx((levels @ peer.params[levels.columns]).std(ddof=0), rel=1e-5)
    assert [(terms[name]["kind"], terms[name]["edf"]) for name in "ac"] == [("linear", 1), ("category", 3)]
    penalised = talweg.fit(table, "y", interact="a:c").terms
    assert (penalised["c"]["edf"], penalised["c"]["p_value"], penalised["a × c"]["kind"]) == (3, None, "pair")


@pytest.mark.parametrize(("size", "is_costly"), [(0.01, True), (1.0, False)])
def test_the_summary_says_when_the_default_alpha_costs_much(write, size, is_costly):
    random = np.random.default_rng(0)
    words, effects = random.integers(0, 50, (6000, 4)), random.normal(size=50)
    y = 1 * (effects[words].sum(axis=1) + random.logistic(size=len(words)) > 0)
    lines = [
        f"{label} " + " ".join(f"{j + 1}:{size}" for j in set(row)) + "\n" for label, row in zip(y, words, strict=True)
    ]
    train, test = write("".join(lines[:4000]), "train.svm"), write("".join(lines[4000:]), "test.svm")
    default, chosen = talweg.fit(train), talweg.fit(train, alpha="auto")
    assert (default.evaluate(test)["loss"] > 1.02 * chosen.evaluate(test)["loss"]) == is_costly
    assert ("--alpha auto" in " ".join(default.summary().split())) == is_costly
    assert "--alpha auto" not in chosen.summary()
