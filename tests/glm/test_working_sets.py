"""Lasso fits on a copy of some columns, beside a conic solver."""

import numpy as np
import pytest
from reference import Case, assert_true, csr, draw_targets

from talweg.blocks.column_subset import take_columns
from talweg.blocks.matrix import Csr, as_matrix, row_range
from talweg.blocks.memory import MemoryRows
from talweg.glm import oracle
from talweg.glm.problem import Problem
from talweg.glm.solvers import working_sets
from talweg.maths.losses.softmax import Softmax
from talweg.maths.penalties.options import make_penalty


@pytest.fixture
def copies(monkeypatch):
    """The columns of each copy that is made. Problems that a conic solver can afford get one too."""
    made, subset = [], oracle.ColumnSubset
    monkeypatch.setattr(oracle, "ColumnSubset", lambda rows, kept: made.append(kept) or subset(rows, kept))
    monkeypatch.setattr(working_sets, "MIN_COLUMNS", 100)
    return made


def wide_case(loss, **options):
    rng = np.random.default_rng(1)
    X = (rng.standard_normal((70, 600)) + rng.standard_normal((70, 1))) * (rng.random((70, 600)) < 0.6)
    X[:, 7], X[:, 8], X[:, 9] = 3.0, 0.0, X[:, 0]
    return Case(X, draw_targets(rng, loss, X[:, :6], 3), loss, **{"alpha": 0.06, "l1_ratio": 1.0} | options)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", [np.asarray, csr])
def test_a_copy_holds_the_columns_of_its_own_rows(layout, dtype):
    rng = np.random.default_rng(0)
    X, columns = (rng.random((20, 30)) * (rng.random((20, 30)) < 0.2)).astype(dtype), np.array([0, 4, 5, 29])
    copy = take_columns(row_range(as_matrix(layout(X)), 3, 17), columns)
    if isinstance(copy, Csr):
        copy = type(csr(X))((copy.data, copy.indices.astype(int), copy.indptr), shape=copy.shape).toarray()
    np.testing.assert_array_equal(copy, X[3:17, columns])


@pytest.mark.parametrize("layout", [np.asarray, csr])
def test_a_copy_starts_where_a_pass_over_it_would(layout):
    case, columns = wide_case("softmax"), np.array([0, 3, 7, 599])
    rows, W = MemoryRows(layout(case.X), np.arange(70) % 3, None, None, 1), np.zeros((3, 601))
    W[:, [3, 599, 600]] = np.random.default_rng(0).standard_normal((3, 3))
    whole = oracle.Oracle(Problem(rows, Softmax(3), make_penalty(0.1, 0.5, np.ones(600), None, None, None), True))
    whole.evaluate(W)
    part = whole.on_columns(columns)
    [block], taken_over = part.problem.rows.blocks, part.latest
    before = {name: getattr(block.workspace, name).copy() for name in ("scores", "slopes", "curvature")}
    evaluated = part.evaluate(taken_over.W)
    assert taken_over.objective == pytest.approx(evaluated.objective, rel=1e-13)
    np.testing.assert_allclose(taken_over.gradient, evaluated.gradient, atol=1e-13)
    for name, array in before.items():
        np.testing.assert_allclose(array, getattr(block.workspace, name), atol=1e-13)


@pytest.mark.parametrize("layout", [np.asarray, csr])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson", "huber"])
def test_the_gap_covers_every_column_wherever_a_fit_stops(copies, loss, layout):
    case = wide_case(loss)
    final = case.fit(layout)
    assert copies and final.result_.gap <= 1e-6 * final.result_.objective
    assert_true(case, [final, case.fit(layout, tol=1e-2), *(case.fit_quietly(layout, max_epochs=n) for n in (1, 2))])


@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 0.7},
        {"intercept": False},
        {"standardize": True},
        {"weight": np.arange(70) % 3 * 1.0, "offset": np.linspace(-1, 1, 70)},
        {"penalty_factor": np.linspace(0.5, 2, 600)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_reach_the_copy(copies, options):
    case = wide_case("logistic", **options)
    assert_true(case, [case.fit(csr), case.fit(tol=1e-11)])
    assert copies


def test_a_column_that_matters_only_beside_another_is_found_later(copies):
    """The second column cancels the first one's noise, and alone says nothing of the target."""
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((100, 500)), rng.standard_normal(100)
    X[:, 1] -= np.polyval(np.polyfit(y, X[:, 1], 1), y)
    X[:, 0] = y + X[:, 1]
    case = Case(X, y, "squared", 0.15, 1.0)
    model = case.fit()
    assert 1 not in copies[0] and model.coef_[1] < -0.1
    assert_true(case, [model])


def test_a_penalty_that_drops_every_column_needs_no_copy(copies):
    model = wide_case("logistic", alpha=10.0).fit()
    assert model.result_.converged and not model.coef_.any() and not copies
