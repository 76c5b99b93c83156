import gzip

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import LogisticRegression, Ridge

import talweg
from talweg import InputError

CLEAN = "1 0:2 3:1\n-1 1:1 3:0.5\n1\n-1 0:1 1:2\n1 0:3 7:1\n"
HOUSES = "1 |user a b |url a\n-1 |user b |url a:2\n1 |user a |url c\n-1 |user c:0.5 |url a c\n"


def test_libsvm_values_are_used_as_they_are(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 5, (200, 12)) * (rng.random((200, 12)) < 0.3)
    path = str(tmp_path / "train")
    dump_svmlight_file(X, np.where(X[:, 0] - X[:, 1] + rng.normal(size=200) > 0, 1, -1), path, zero_based=False)
    X, y = load_svmlight_file(path)
    peer = LogisticRegression(C=1 / (0.01 * 200), solver="newton-cg", tol=1e-10).fit(X, y)
    model = talweg.fit(path, alpha=0.01, tol=1e-12)
    assert model.predict_proba(path) == pytest.approx(peer.predict_proba(X), abs=1e-6)
    assert [model.coefficients[str(j + 1)] for j in range(12)] == pytest.approx(peer.coef_[0], abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "# made today\n" + CLEAN.replace("\n", " # a | b\n"),
        CLEAN.replace("\n", "\r\n").replace(" ", "  ").rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("1 0:2", "+1 0:2").replace("1 0:3", "1.0 0:3"),
        CLEAN.replace("0:2 3:1", "3:1 0:2"),
        CLEAN.replace("1 0:", "1 qid:4 0:"),
    ],
)
def test_libsvm_as_people_write_it(write, text):
    assert talweg.fit(write(text, "messy.txt")).coefficients == talweg.fit(write(CLEAN, "clean")).coefficients


def test_a_test_file_without_index_zero_has_the_same_columns(write, caplog):
    model = talweg.fit(write(CLEAN), loss="squared")
    own = model.coefficients
    expected = own["(intercept)"] + 2 * own["1"] + own["7"]
    assert model.predict(write("0 1:2 5:9 7:1 4000000000:1\n", "test")) == pytest.approx([expected])
    assert "2 values of 'features' that training did not see" in caplog.text


def test_a_huge_index_costs_one_coefficient(write):
    assert talweg.fit(write(CLEAN + f"1 {2**32 - 1}:1\n")).coef.shape == (1, 5)


def test_lines_are_counted_across_chunks(write):
    path = write(gzip.compress(b"1 1:1 2:1\n\n" * 900_000 + b"1 7:\n", 1), "big.gz")
    with pytest.raises(InputError, match=r"big.gz, line 1,800,001: the value of '7:'"):
        talweg.fit(path)


def test_vowpal_weights_bases_and_scales(write):
    path = write("3 2 0.5 'a |n:2 x:1 y\n\n1 b|n y:3 y\n |n x\n9 0 |n x:7 z\n-2 1 -1 |n x:-1 |n y:0.5\n")
    X, y, weight, base = np.array([[2, 2], [0, 4], [-1, 0.5]]), np.array([3, 1, -2]), [2, 1, 1], np.array([0.5, 0, -1])
    peer = Ridge(alpha=0.1 * 4).fit(X, y - base, weight)
    model = talweg.fit(path, alpha=0.1, tol=1e-12)
    expected = {"(intercept)": peer.intercept_, "n^x": peer.coef_[0], "n^y": peer.coef_[1]}
    assert model.coefficients == pytest.approx(expected)
    every = peer.predict([[2, 2], [0, 4], [1, 0], [7, 0], [-1, 0.5]]) + np.array([0.5, 0, 0, 0, -1])
    assert model.predict(path) == pytest.approx(every)
    assert (model.training.without_target, model.training.without_weight) == (1, 1)


def test_namespaces_that_start_alike_are_distinct_and_can_be_crossed(write, tmp_path):
    crossed = "1 | a b A aA bA\n-1 | b A:2 bA:2\n1 | a C aC\n-1 | c:0.5 A C cA:0.5 cC:0.5\n"
    by_hand = talweg.fit(write(crossed, "hand.vw"), tol=1e-12).coefficients
    talweg.fit(write(HOUSES), interact="user:url", tol=1e-12).save(tmp_path / "m")
    model = talweg.load(tmp_path / "m")

    def renamed(name):
        return " × ".join(f"user^{c}" if c.islower() else f"url^{c.lower()}" for c in name) if len(name) < 3 else name

    assert model.coefficients == pytest.approx({renamed(name): value for name, value in by_hand.items()}, abs=1e-6)
    assert "user^a × url^c" in model.summary()


def test_a_namespace_crossed_with_itself_has_each_pair_once(write):
    model = talweg.fit(write("1 |n a b\n-1 |n b a\n1 |n a\n"), interact="n:n")
    assert sorted(name for name in model.coefficients if "×" in name) == ["n^a × n^a", "n^a × n^b", "n^b × n^b"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n", {"format": "libsvm"}, r"data.csv, line 1: a line must start with one number"),
        ("x,y\n1,2\n", {}, "not LIBSVM or Vowpal Wabbit text.*predict with target"),
        ("1 1:1\n1 7\n", {}, "line 2: '7' is not"),
        ("abc |f x\n", {}, "line 1: a label"),
        ("1|f x\n-1|f y\n", {}, "touches the first"),
        ("1 |f x\n\n-3 |f y\n", {"loss": "poisson"}, "line 3, column 'label'"),
        ("1 1 2 |f x\n2 |f y\n3 |f z\n", {"loss": "logistic"}, "base needs two classes"),
        (CLEAN, {"target": "y"}, "carries its own target"),
        (HOUSES, {"target": "y"}, "carries its own target"),
        (CLEAN, {"log": "3"}, "^log is for tables"),
        (CLEAN, {"decimal": ","}, "^decimal does not apply"),
        (CLEAN, {"interact": "1:3"}, "LIBSVM"),
        (HOUSES, {"interact": "u:u"}, "no row .* both of 'u:u'"),
        (HOUSES, {"hash_bits": 33}, "from 1 to 32"),
        pytest.param("1 |f " + "x" * 2**25, {}, "a line of over 16,777,216 bytes", id="long-line"),
    ],
)
def test_a_refusal_names_the_cause_and_the_place(write, text, options, message):
    with pytest.raises(InputError, match=message):
        talweg.fit(write(text), **options)


def test_a_model_of_sparse_text_reads_nothing_else(write):
    model = talweg.fit(write(CLEAN))
    for data, message in [(write("x,y\n1,2\n", "d.csv"), "d.csv, line 1"), ({"x": [1]}, "path of a file")]:
        with pytest.raises(InputError, match=message):
            model.predict(data)
