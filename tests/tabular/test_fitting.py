"""Fits are checked against scikit-learn on a design matrix built by hand, and against closed forms."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor, Ridge

import talweg
from talweg import InputError


def rows(n=300, levels=3, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(5e4, 1e4, n),
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.uniform(0, 9, n)),
            "town": rng.choice([f"t{i}" for i in range(levels)], n),
        }
    )
    signal = (frame["size"] - 5e4) / 1e4 + frame["age"].fillna(9) / 5 + (frame["town"] == "t1")
    return frame, signal.to_numpy() + rng.normal(size=n)


def design(frame):
    numbers = frame.select_dtypes("number")
    filled = numbers.fillna(numbers.mean())
    parts = [
        (filled - filled.mean()) / filled.std(ddof=0),
        numbers.isna().loc[:, numbers.isna().any()],
        pd.get_dummies(frame.drop(columns=numbers.columns).fillna("NA")),
    ]
    return pd.concat(parts, axis=1).to_numpy(float)


@pytest.mark.parametrize("levels", [3, 40], ids=["dense", "sparse"])
def test_ridge(levels):
    frame, y = rows(levels=levels)
    y = 1e5 * y + 3e6
    model = talweg.fit(frame.assign(y=y), "y", alpha=0.05, tol=1e-12)
    X = design(frame)
    peer = Ridge(alpha=0.05 * len(y)).fit(X, y)
    objective = np.mean((peer.predict(X) - y) ** 2) / 2 + 0.025 * peer.coef_ @ peer.coef_
    assert model.predict(frame) == pytest.approx(peer.predict(X), rel=1e-6)
    assert model.result.objective == pytest.approx(objective / y.var(), rel=1e-9)


def test_elastic_net_is_on_the_standardised_target():
    frame, y = rows()
    model = talweg.fit(frame.assign(y=100 * y), "y", alpha=0.1, l1_ratio=0.7, tol=1e-12)
    peer = ElasticNet(alpha=0.1, l1_ratio=0.7, tol=1e-12).fit(design(frame), y / y.std())
    assert model.predict(frame) == pytest.approx(peer.predict(design(frame)) * 100 * y.std(), abs=1e-2)
    assert list(model.coefficients.values()).count(0) == np.sum(peer.coef_ == 0) > 0


def test_penguins(penguins):
    frame = pd.read_csv(penguins)
    y = frame.pop("species")
    model = talweg.fit(penguins, "species", alpha=0.01, tol=1e-12)
    peer = LogisticRegression(C=1 / (0.01 * len(y)), solver="newton-cg", tol=1e-10).fit(design(frame), y)
    assert model.classes == tuple(peer.classes_)
    assert model.predict_proba(penguins) == pytest.approx(peer.predict_proba(design(frame)), abs=1e-5)
    assert list(model.predict(penguins)) == list(peer.predict(design(frame)))


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 5.0}])
def test_two_values_are_classes(class_weight):
    frame, signal = rows()
    y = np.where(signal > 2, 1, -1)
    model = talweg.fit(frame.assign(y=y), "y", alpha=0.01, tol=1e-12, class_weight=class_weight)
    total = len(y) + 4 * np.sum(y == 1) * isinstance(class_weight, dict)
    peer = LogisticRegression(C=100 / total, solver="newton-cg", tol=1e-10, class_weight=class_weight)
    peer.fit(design(frame), y)
    assert model.predict_proba(frame) == pytest.approx(peer.predict_proba(design(frame)), abs=1e-5)
    assert np.array_equal(model.predict(frame), peer.predict(design(frame)))


def test_poisson_with_exposure():
    frame, signal = rows()
    rng = np.random.default_rng(1)
    years = rng.uniform(0.1, 2, len(frame))
    claims = rng.poisson(years * np.exp(signal / 3))
    data = frame.assign(claims=claims, years=years)
    model = talweg.fit(data, "claims", loss="poisson", exposure="years", alpha=0.01, tol=1e-12)
    peer = PoissonRegressor(alpha=0.01 * claims.sum() / years.sum(), solver="newton-cholesky", tol=1e-10)
    rate = peer.fit(design(frame), claims / years, sample_weight=years).predict(design(frame))
    assert model.predict(frame, per_exposure=True) == pytest.approx(rate, rel=1e-5)
    assert model.predict(data) == pytest.approx(rate * years, rel=1e-5)


def test_the_rate_of_counts_over_exposures():
    data = {"n": [1, 4, 7, 0], "t": [1, 2, 3, 0], "x": [0, 0, 0, 0]}
    model = talweg.fit(data, "n", loss="poisson", exposure="t", tol=1e-12)
    assert model.coefficients == pytest.approx({"(intercept)": np.log(2), "x": 0})


@pytest.mark.parametrize("reference", [None, "t2"])
def test_coefficients_without_a_penalty_are_least_squares_in_the_users_units(reference):
    frame, y = rows()
    offset = np.random.default_rng(2).normal(size=len(y))
    options = {"reference": {"town": reference}} if reference else {}
    model = talweg.fit(frame.assign(y=y, o=offset), "y", alpha=0, offset="o", tol=1e-12, **options)
    towns = sorted(set(frame["town"]) - {reference or frame["town"].mode()[0]})
    columns = {
        "(intercept)": np.ones(len(y)),
        "size": frame["size"],
        "age": frame["age"].fillna(frame["age"].mean()),
        "age is missing": frame["age"].isna(),
        **{f"town={town}": frame["town"] == town for town in towns},
    }
    X = pd.DataFrame(columns).to_numpy(float)
    exact = np.linalg.lstsq(X, y - offset)[0]
    assert model.coefficients == pytest.approx(dict(zip(columns, exact, strict=True)), rel=1e-5)
    assert model.predict(frame.assign(o=offset)) == pytest.approx(X @ exact + offset, abs=1e-5)


@pytest.mark.parametrize("options", [{"loss": "quantile", "quantile": 0.8}, {"loss": "huber", "delta": 0.3}])
def test_the_units_of_the_target_do_not_matter(options):
    frame, y = rows()
    small = talweg.fit(frame.assign(y=y), "y", alpha=0.01, **options).predict(frame)
    large = talweg.fit(frame.assign(y=y * 1e5), "y", alpha=0.01, **options).predict(frame)
    assert large / 1e5 == pytest.approx(small, abs=1e-4)
    assert np.mean(y <= small) == pytest.approx(options.get("quantile", 0.5), abs=0.05)


def test_whole_weights_are_repeated_rows():
    frame, y = rows()
    frame["y"] = y
    times = np.random.default_rng(3).integers(0, 5, len(y))
    weighted = talweg.fit(frame.assign(w=times), "y", weight="w", alpha=0.3, tol=1e-12)
    repeated = talweg.fit(frame.loc[frame.index.repeat(times)], "y", alpha=0.3, tol=1e-12)
    assert weighted.coefficients == pytest.approx(repeated.coefficients, rel=1e-5)


def test_a_constant_target_is_the_intercept():
    model = talweg.fit({"x": [1, 2, 3], "y": [0.1, 0.1, 0.1]}, "y")
    assert model.coefficients == pytest.approx({"(intercept)": 0.1, "x": 0})


def test_rows_without_a_target_are_skipped_counted_and_predicted():
    frame, y = rows()
    frame["y"] = np.where(np.arange(len(y)) % 10, y, np.nan)
    model = talweg.fit(frame, "y")
    assert model.coefficients == talweg.fit(frame.dropna(subset="y"), "y").coefficients
    assert "30 rows without a target" in model.summary()
    assert np.isfinite(model.predict(frame)).sum() == len(frame)


def test_every_kind_of_table_gives_the_same_model(penguins, tmp_path):
    model = talweg.fit(penguins, "body_mass_g", categorical="year")
    expected = model.predict(penguins)
    frame = pd.read_csv(penguins)
    frame.set_axis(np.arange(len(frame)) ** 2).to_parquet(tmp_path / "p.parquet")
    frame.to_csv(tmp_path / "p.csv.gz", sep="\t", index=False)
    polars = pl.read_csv(penguins, null_values="NA")
    for data in [
        frame,
        frame.convert_dtypes(),
        frame.astype({"sex": "category", "island": "category", "year": float}),
        frame.astype(object).fillna("?"),
        polars,
        polars.cast({"sex": pl.Categorical, "flipper_length_mm": pl.Decimal(9, 1)}),
        pa.Table.from_pandas(frame),
        tmp_path / "p.parquet",
        tmp_path / "p.csv.gz",
    ]:
        assert model.predict(data) == pytest.approx(expected, rel=1e-12)
        assert talweg.fit(data, "body_mass_g", categorical="year").predict(penguins) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["10", "+9", "9.0", "10"], (9, 10)),
        ([2.0, 0.5, 0.5, 2.0], (0.5, 2.0)),
        ([True, False, False, True], (False, True)),
        (["02", "01", "01", "02"], ("01", "02")),
        (["yes", " no", "no", "yes"], ("no", "yes")),
    ],
)
def test_labels_keep_their_kind(labels, classes):
    data = {"x": [1, 0, 0, 1], "y": labels}
    predicted = talweg.fit(data, "y").predict(data).tolist()
    assert repr(predicted) == repr([classes[i] for i in data["x"]])


def test_the_intervals_of_pandas_cut_are_categories():
    frame = pd.DataFrame({"x": pd.cut([1, 2, 3, 4, 9], [0, 2, 4]), "y": [1, 3, 5, 7, 0]})
    assert talweg.fit(frame, "y", alpha=0, tol=1e-12).predict(frame) == pytest.approx([2, 2, 6, 6, 0], abs=1e-6)


def test_rows_can_be_skipped_in_every_kind_of_polars_text():
    frame = pl.DataFrame({"a": list("pqpq"), "y": [1, None, 2, 4]})
    frame = frame.with_columns(b=pl.col("a").cast(pl.Enum(["p", "q"])), c=pl.col("a").cast(pl.Binary))
    assert list(talweg.fit(frame, "y").coefficients)[1:] == ["a=p", "a=q", "b=p", "b=q", "c=p", "c=q"]
    with pytest.raises(InputError, match="column 'd': values of type struct"):
        talweg.fit(frame.with_columns(d=pl.struct("a")), "y")


def test_an_unconverged_fit_warns():
    frame, y = rows()
    with pytest.warns(talweg.ConvergenceWarning):
        assert not talweg.fit(frame.assign(y=y), "y", optimizer="sgd", max_epochs=1).result.converged


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"w": [1, -1, 1]}, {"weight": "w"}, "row 2, column 'w': a weight must be zero or more"),
        ({"w": [1, 1, None]}, {"weight": "w"}, "row 3, column 'w': a weight must be a number"),
        ({"w": [0, 0, 0]}, {"weight": "w"}, "no rows with any weight"),
        ({"w": [1, 0, 1]}, {"exposure": "w", "loss": "poisson"}, "row 2, column 'w': an exposure"),
        ({"y": [None, 1, -2]}, {"loss": "poisson"}, "row 3, column 'y'.*zero or more, not '-2'"),
        ({"y": ["a", "b", "a"]}, {"loss": "huber"}, "huber loss needs numbers.*row 1"),
        ({"y": ["1", "2", "x"]}, {}, "row 3, column 'y': 'x' is not a number"),
        ({"y": ["a", "a", "NA"]}, {}, "every row is 'a'"),
        ({"y": ["", "NA", None]}, {}, "no rows with a value in column 'y'"),
        ({"x": [[1], [2], [3]]}, {}, "column 'x'.*with ignore"),
        ({"x": range(8), "y": [1, 1, 0, 1, 0, 1, 1, 5]}, {}, "row 8, column 'y': 5 is the sum"),
        ({}, {"exposure": "x"}, "exposure needs loss to have a log link: choose from poisson"),
        ({}, {"quantile": 0.9}, "quantile needs loss='quantile'"),
        ({}, {"loss": "tweedie", "power": 3}, "power must lie"),
        ({}, {"loss": "mse"}, "choose from"),
        ({}, {"class_weight": "balanced"}, "needs a loss for classes"),
        ({}, {"loss": "logistic", "class_weight": {7: 2}}, "7 is not among the labels 1, 2, 4"),
        ({}, {"loss": "logistic", "class_weight": {"2": 0}}, "2 needs a weight above zero"),
        ({}, {"ignore": "x"}, "no column left"),
        ({}, {"ignore": ["z"]}, "no column 'z'"),
        ({}, {"weight": "y"}, "is the target"),
        ({}, {"reference": {"x": 9}}, "no category '9'"),
        ({"x": range(1001), "y": range(1001)}, {"loss": "logistic"}, "1,001 classes"),
    ],
)
def test_a_refusal_names_the_cause_and_the_place(change, options, message):
    with pytest.raises(InputError, match=message):
        talweg.fit({"x": [1, 2, 3], "y": [1, 2, 4]} | change, "y", **options)
