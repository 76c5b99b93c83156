"""The two-level preconditioner for many classes, beside scikit-learn."""

import numpy as np
import pytest
import torch
from reference import Case, csr
from sklearn.linear_model import LogisticRegression

from talweg.glm.quadratic import cost_model, sampled_hessian
from talweg.torch import rows as tensor_rows

CLASSES = 8


@pytest.fixture
def spaces(monkeypatch):
    """An entry for each coarse space that is formed."""
    made, space = [], sampled_hessian.CoarseSpace
    monkeypatch.setattr(sampled_hessian, "CoarseSpace", lambda *given: made.append(1) or space(*given))
    return made


def overlapping_classes(**options):
    """The columns mix a few factors, in which each class is confused only with its neighbours."""
    rng = np.random.default_rng(0)
    y = rng.integers(CLASSES, size=3000)
    factors = 1.5 * rng.standard_normal((CLASSES, 10))[y] + rng.standard_normal((3000, 10))
    X = np.maximum(factors @ rng.standard_normal((10, 300)) / 10 + 0.03 * rng.standard_normal((3000, 300)), 0)
    return Case(X, y, "softmax", 1e-3, **options)


def assert_at_the_peers_optimum(case, model):
    strength = case.alpha * (len(case.y) if case.weight is None else case.weight.sum())
    peer = LogisticRegression(C=1 / strength, solver="newton-cg", tol=1e-9, fit_intercept=case.intercept)
    best = case.reached(peer.fit(case.X, case.y, case.weight))
    assert -1e-10 <= case.reached(model) - best <= model.result_.gap <= 1e-6 * best


@pytest.mark.parametrize("layout", [np.asarray, csr])
@pytest.mark.parametrize(
    "options",
    [{}, {"intercept": False}, {"weight": np.arange(3000) % 3 * 1.0}],
    ids=["plain", "no intercept", "weights"],
)
def test_it_reaches_the_optimum(spaces, options, layout):
    case = overlapping_classes(**options)
    assert_at_the_peers_optimum(case, case.fit(layout))
    assert spaces


def test_it_serves_rows_on_a_device(spaces, monkeypatch):
    monkeypatch.setattr(tensor_rows, "COMPILED", ())
    case = overlapping_classes()
    assert_at_the_peers_optimum(case, case.fit(torch.tensor))
    assert spaces


def test_it_saves_passes(monkeypatch):
    case = overlapping_classes()
    with_it = case.fit().result_.passes
    monkeypatch.setattr(cost_model, "COARSE_RANKS", ())
    assert with_it < 0.8 * case.fit().result_.passes


def test_columns_of_no_rank_leave_it_sound(spaces):
    case = overlapping_classes()
    case.X[:, 5:200], case.X[:, 200:] = 0.0, case.X[:, :1]
    assert_at_the_peers_optimum(case, case.fit())
    assert spaces


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_columns_that_never_vary_give_no_directions(spaces, value):
    """A kernel that was asked for no scores would write past the end of an empty array."""
    case = overlapping_classes()
    case.X[:] = value
    model, shares = case.fit(), np.bincount(case.y) / len(case.y)
    assert not spaces and model.result_.converged
    np.testing.assert_allclose(model.predict_proba(case.X[:1])[0], shares, atol=1e-4)
