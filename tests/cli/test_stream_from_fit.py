"""`talweg stream --resume` on the model of a fit."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import talweg
from talweg.cli import main

DRAWS = {
    "squared": lambda r, z: 1000 + 50 * r.normal(z),
    "huber": lambda r, z: r.normal(z),
    "quantile": lambda r, z: r.normal(z),
    "poisson": lambda r, z: r.poisson(np.exp(z - 2)),
    "gamma": lambda r, z: r.gamma(2, 500 * np.exp(z)),
    "logistic": lambda r, z: r.random(len(z)) < expit(z),
    "three": lambda r, z: np.array(["low", "middle", "high"])[np.digitize(r.normal(z), [-1, 1])],
}


def rows(kind, count, seed, drift=0.0):
    random = np.random.default_rng(seed)
    x, size, town = random.normal(size=count), random.lognormal(size=count), random.integers(0, 5 + (drift > 0), count)
    score = (1 - drift) * x + np.log(size) / 2 + town / 4 - 0.5
    table = {"x": x, "size": size, "town": town, "id": np.arange(count), "w": random.uniform(1, 2, count)}
    return pd.DataFrame(table).assign(y=DRAWS[kind](random, score))


def fitted(kind, path, **options):
    options |= {"loss": "logistic" if kind == "three" else kind, "exposure" if kind == "poisson" else "weight": "w"}
    model = talweg.fit(rows(kind, 4000, 0), "y", log="size", categorical="town", ignore="id", **options)
    model.save(path)
    return model


def streamed(table, start, *flags):
    table.to_csv(data := start.with_name("rows.csv"), index=False)
    output = start.with_name("stream.talweg")
    assert main(["stream", str(data), "--resume", str(start), "-o", str(output), *map(str, flags)]) == 0
    return talweg.load(output)


@pytest.mark.parametrize("kind", DRAWS)
def test_it_starts_from_the_fit_stays_near_it_and_follows_a_drift(kind, tmp_path):
    model, test = fitted(kind, start := tmp_path / "fit.talweg"), rows(kind, 5000, 1)
    untaught = streamed(test[:50].assign(y=None), start)
    assert untaught.classes == model.classes
    predict = "predict_proba" if model.classes else "predict"
    np.testing.assert_allclose(getattr(untaught, predict)(test), getattr(model, predict)(test), rtol=1e-12)

    def loss(each, table):
        measures = each.evaluate(table)
        return measures["rmse" if kind == "huber" else "loss"]  # a stream has its own scale for Huber's delta

    for count in (3, 30, 300):
        assert loss(streamed(rows(kind, count, 2), start), test) < 1.03 * loss(model, test)
    drifted, later = rows(kind, 6000, 3, drift=1.5), rows(kind, 5000, 4, drift=1.5)
    best = loss(talweg.fit(drifted, "y", **_options_of(model)), later)
    assert loss(streamed(drifted, start), later) - best < 0.2 * (loss(model, later) - best)


def _options_of(model):
    roles = model.target.roles
    columns = {"log": "size", "categorical": "town", "ignore": "id", "weight": roles.weight, "exposure": roles.exposure}
    return {"loss": model.target.loss.name, **columns}


@pytest.mark.parametrize("options", [{"interact": "x:town", "bins": "x"}, {"model": "additive"}])
def test_two_runs_end_as_one_does_and_predict_each_row_first(options, tmp_path):
    model, table = fitted("poisson", start := tmp_path / "fit.talweg", **options), rows("poisson", 500, 1)
    whole = streamed(table, start, "--delay", 5, "--predictions", tmp_path / "p.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv").prediction[:6], model.predict(table[:6]), rtol=1e-6)
    streamed(table[:200], start, "--delay", 5)
    np.testing.assert_array_equal(streamed(table, tmp_path / "stream.talweg").predict(table), whole.predict(table))


@pytest.mark.parametrize(("name", "line"), [("rows.vw", "{} |a x{} |b y:{}\n"), ("rows.svm", "{} 1{}:1 30:{}\n")])
def test_sparse_text_goes_on_too(name, line, write, tmp_path):
    path = write("".join(line.format(1 if i % 7 > i % 5 else -1, i % 7, i % 5) for i in range(700)), name)
    model = talweg.fit(path, interact="a:b" if "vw" in name else ())
    model.save(start := tmp_path / "fit.talweg")
    assert main(["stream", str(path), "--resume", str(start), "-o", str(start)]) == 0
    np.testing.assert_array_equal(talweg.load(start).predict(path), model.predict(path))


@pytest.mark.parametrize(
    ("options", "flags", "words"),
    [
        ({}, ["--loss", "hinge"], "--loss cannot change"),
        ({"class_weight": "balanced"}, [], "would unlearn them"),
        ({}, [], "'new' is not among the fitted model's classes"),
    ],
)
def test_what_contradicts_the_fit_is_refused(options, flags, words, tmp_path, capsys):
    fitted("three", start := tmp_path / "fit.talweg", **options)
    rows("three", 3, 1).assign(y=["low", "new", "high"]).to_csv(data := tmp_path / "rows.csv", index=False)
    assert main(["stream", str(data), "--resume", str(start), *flags]) == 2
    assert words in capsys.readouterr().err
