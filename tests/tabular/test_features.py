"""Each kind of feature, against the same features built by hand."""

from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge

import talweg
from talweg import InputError

N = 400


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    words = ["Free", "free", "CALL", "café", "now!", "2", "you,", "наш"]
    return pd.DataFrame(
        {
            "a": rng.lognormal(3, 1, N),
            "b": rng.integers(-20, 30, N) / 4,
            "town": rng.choice(list("pqr"), N),
            "note": [" ".join(rng.choice(words, rng.integers(0, 6))) for _ in range(N)],
            "when": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 1000 * 24, N), "h"),
            "y": rng.normal(size=N),
        }
    )


@pytest.fixture
def fitted(tmp_path):
    """A model that has been through its file."""

    def fitted(data, **options):
        talweg.fit(data, "y", tol=1e-12, **options).save(tmp_path / "m")
        return talweg.load(tmp_path / "m")

    return fitted


def check(model, data, features, alpha=0.0):
    """The model has these features by name, and the coefficients of a ridge regression on them."""
    X = pd.DataFrame(features).astype(float)
    peer = Ridge(alpha * len(X), solver="svd").fit(X, data["y"])
    expected = {"(intercept)": peer.intercept_, **dict(zip(X, peer.coef_, strict=True))}
    assert model.coefficients == pytest.approx(expected, rel=1e-5, abs=1e-6)
    assert model.predict(data) == pytest.approx(peer.predict(X), abs=1e-5)


def test_text_is_words_and_pairs_that_count_once(frame, fitted):
    counter = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), binary=True)
    X = counter.fit_transform(frame["note"]).toarray()
    model = fitted(frame[["note", "y"]], text="note", alpha=0.01)
    check(model, frame, {f"note: {name}": X[:, j] for name, j in counter.vocabulary_.items()}, 0.01)
    same = model.predict({"note": ["Cafe\u0301 NOW", "café, now. Unheard", " café now "]})
    assert same == pytest.approx([same[2]] * 3)
    assert model.predict({"note": ["", "N/A", None]}) == pytest.approx([model.coefficients["(intercept)"]] * 3)


def test_words_are_in_the_form_nfkc_whatever_the_version_of_arrow():
    words = ["plain", "cafe\u0301", "\ufb01n", "\u1112\u1161\u11ab", "\uff76\uff9e", "q\u0307\u0323", "\u0438\u0306"]
    model = talweg.fit({"note": words * 3, "y": np.arange(21.0)}, "y", text="note", alpha=1)
    assert model.coefficients.keys() == {"(intercept)", *(f"note: {normalize('NFKC', word)}" for word in words)}


def test_few_bits_make_few_features(frame, fitted):
    assert fitted(frame[["note", "y"]], text="note", hash_bits=3).encoding.width == 8


def test_categories_past_the_limit_are_hashed_and_still_named(frame, fitted, caplog):
    data = frame[["town", "y"]]
    model = fitted(data, max_categories=2, alpha=0.01)
    check(model, data, {f"town={town}": data["town"] == town for town in "pqr"}, 0.01)
    assert "fill 3 of 2^20 places" in model.summary()
    model.predict({"town": ["s"]})
    assert "1 row had a category that training did not see" in caplog.text


def test_logarithms(frame, fitted):
    data = frame[["a", "y"]].assign(n=frame["b"].abs())
    model = fitted(data, log="a,n", alpha=0)
    check(model, data, {"log(a)": np.log(data["a"]), "log(1 + n)": np.log1p(data["n"])})
    with pytest.raises(InputError, match="row 1, column 'a': log needs numbers above zero"):
        model.predict(data.assign(a=0))


@pytest.mark.parametrize("name", ["a", "b"])
def test_bins_are_cut_at_exact_quantiles(frame, fitted, name):
    x = frame[name].mask(frame.index < 10)
    data = pd.DataFrame({"x": x, "y": frame["y"]})
    low, middle, high = np.quantile(x.dropna(), [0.25, 0.5, 0.75], method="inverted_cdf")
    features = {
        f"{low:.10g} < x <= {middle:.10g}": x.between(low, middle, "right"),
        f"{middle:.10g} < x <= {high:.10g}": x.between(middle, high, "right"),
        f"x > {high:.10g}": x > high,
        "x is missing": x.isna(),
    }
    check(fitted(data, bins="x:4", alpha=0), data, features)


def test_interactions_are_reported_on_the_raw_numbers(frame, fitted):
    data, a, b = frame[["a", "b", "town", "y"]], frame["a"], frame["b"]
    model = fitted(data, interact=["a:b", ("town", "b"), "a:a", "b:a"], reference={"town": "p"}, alpha=0)
    towns = {f"town={town}": data["town"] == town for town in "qr"}
    products = {"a × b": a * b, "a × a": a * a, **{f"{name} × b": where * b for name, where in towns.items()}}
    check(model, data, {"a": a, "b": b, **towns, **products})


def test_only_products_that_occur_are_features(fitted):
    data = pd.DataFrame({"u": list("aab"), "t": ["x", "y", "x"], "y": [1, 2, 4]})
    names = ["u=a", "u=b", "t: x", "t: y", "u=a × t: x", "u=a × t: y", "u=b × t: x"]
    X = [[1, 0, 1, 0, 1, 0, 0], [1, 0, 0, 1, 0, 1, 0], [0, 1, 1, 0, 0, 0, 1]]
    check(fitted(data, text="t", interact="u:t", alpha=0.1), data, pd.DataFrame(X, columns=names), 0.1)


@pytest.mark.parametrize("layout", [None, "%Y-%m-%dT%H:%M:%S+09:00", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M"])
def test_dates_are_calendar_parts(frame, fitted, layout):
    when = frame["when"].dt
    data = pd.DataFrame({"t": when.strftime(layout) if layout else frame["when"], "y": frame["y"]})
    parts = pd.DataFrame({"t month": when.month_name(), "t weekday": when.day_name(), "t hour": when.hour.astype(str)})
    features = pd.get_dummies(parts, prefix_sep="=").drop(columns=["t month=January", "t weekday=Monday", "t hour=0"])
    model = fitted(data, alpha=0, date_format=layout if layout and layout.startswith("%d") else None)
    check(model, data, features.assign(**{"t year": when.year}))


def test_days_have_no_hour_and_may_be_missing(fitted):
    model = fitted({"t": ["2024-01-01", "2024-01-02", ""], "y": [1, 2, 4]})
    assert list(model.coefficients)[1:] == ["t year", "t weekday=Monday", "t weekday=Tuesday", "t is missing"]
    with pytest.raises(InputError, match="row 2, column 't': 'soon' is not a date"):
        model.predict({"t": ["2025-05-05", "soon"]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log": "b"}, "column 'b': log needs numbers of zero or more"),
        ({"log": "town"}, "log needs numbers.*row 1"),
        ({"bins": "a:1"}, "bins must be a whole number from 2"),
        ({"bins": {"a": 3}, "log": "a"}, "both log and bins"),
        ({"text": "y"}, "not among the features"),
        ({"interact": "a"}, "two columns as A:B"),
        ({"interact": "a:c"}, "no column 'c'"),
        ({"interact": "a:b", "ignore": "b"}, "not among the features"),
        ({"reference": {"town": "p"}, "max_categories": 2}, "max_categories"),
        ({"date_format": "dd/mm/yyyy"}, "date_format needs"),
        ({"memory": "512"}, "memory takes a size"),
    ],
)
def test_a_refusal_names_the_option(frame, options, message):
    with pytest.raises(InputError, match=message):
        talweg.fit(frame, "y", **options)
