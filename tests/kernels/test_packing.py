"""Dense arrays that are mostly zeros, beside SciPy's sparse form of them."""

import numpy as np
import pytest
from reference import Case, assert_true, csr, draw_targets

import talweg
from talweg.blocks.matrix import Csr
from talweg.kernels import packing


@pytest.fixture
def X(monkeypatch):
    monkeypatch.setattr(packing, "MIN_SIZE", 0)
    rng = np.random.default_rng(0)
    return rng.standard_normal((400, 70)) * (rng.random((400, 70)) < 0.1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_copy_is_scipys(X, dtype):
    X[5], X[6] = 0.0, 1.0
    copy, expected = packing.packed(np.asfortranarray(X, dtype)), csr(X.astype(dtype))
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(copy, name), getattr(expected, name))


def test_rows_that_are_fuller_than_the_sample_stay_dense(X):
    X[1::2] = 1.0
    assert packing.packed(X).tolist() == X.tolist()


def test_a_column_of_tiny_values_stays_dense(X):
    X[:, 0] *= 1e-12
    assert not isinstance(packing.packed(X), Csr)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 7])
def test_a_value_that_is_no_number_is_named_by_its_place(X, value, row):
    X[row, 33] = value
    with pytest.raises(talweg.InputError, match=rf"{row}\D+33"):
        talweg.LinearRegressor().fit(X, X[:, 0])


@pytest.mark.parametrize("loss", ["logistic", "quantile"])
def test_a_fit_is_certified_for_the_dense_rows(X, loss):
    case = Case(X, draw_targets(np.random.default_rng(0), loss, X), loss, 1e-3, 0.5)
    assert_true(case, [case.fit(), case.fit_quietly(max_epochs=1)])
