"""A gap below the true error is the worst bug, so these stop fits early and compare with a conic solver."""

import numpy as np
import pytest
from reference import LOSSES, Case, assert_true, csr, draw_case, draw_targets

from talweg.blocks.memory import MemoryRows
from talweg.glm.certificate.duality import lower_bound
from talweg.glm.certificate.monitor import Monitor
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.maths.losses.deviance import Poisson
from talweg.maths.losses.logistic import Logistic
from talweg.maths.losses.softmax import Softmax
from talweg.maths.losses.squared import Squared
from talweg.maths.penalties.options import make_penalty


def stopped_early(case, layout):
    automatic = [case.fit_quietly(layout, max_epochs=epochs) for epochs in (1, 2, 4)]
    return automatic + [case.fit_quietly(layout, optimizer="adagrad", max_epochs=5, tol=tol) for tol in (0, 1e-3)]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("loss", LOSSES)
def test_gap_covers_the_error_wherever_a_fit_stops(loss, seed):
    case, layout = draw_case(seed, loss), csr if seed % 2 else np.asarray
    final = case.fit(layout)
    assert_true(case, [final, *stopped_early(case, layout)])
    assert final.result_.gap <= (1e-4 if loss in ("hinge", "quantile") else 1e-6) * final.result_.objective


@pytest.mark.parametrize("seed", [0, 2, 4, 6, 8, 9])
@pytest.mark.parametrize("loss", LOSSES)
def test_gap_covers_the_error_without_a_penalty(loss, seed):
    case = draw_case(seed, loss, (120, 6), alpha=0.0)
    final = case.fit()
    assert_true(case, [final, *stopped_early(case, np.asarray)])
    assert final.result_.converged


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
def test_a_sample_may_stand_in_for_the_rows(loss, l1_ratio):
    case = draw_case(3, loss, (14_000, 4), l1_ratio=l1_ratio)
    models = [case.fit_quietly(max_epochs=epochs) for epochs in (1, 2)] + [case.fit(tol=tol) for tol in (1e-2, 1e-7)]
    assert_true(case, models)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "hinge", "poisson"])
def test_wide_sparse_rows_need_no_whole_hessian(loss, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.random((150, 1200)) * (rng.random((150, 1200)) < 0.005)
    case = Case(X, draw_targets(rng, loss, X, 3), loss, 1e-3, l1_ratio)
    assert_true(case, [case.fit(csr), case.fit(csr, tol=1e-2), case.fit_quietly(csr, max_epochs=2)])


@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson", "gamma", "tweedie"])
def test_near_the_optimum_the_gap_is_the_error(loss):
    case = draw_case(1, loss, (150, 6), l1_ratio=0.0, alpha=1e-3)
    best = case.optimum()
    models = [case.fit_quietly(max_epochs=epochs) for epochs in range(1, 9)]
    near = [(model.result_.gap, error) for model in models if 1e-10 < (error := case.reached(model) - best) < 1e-5]
    assert near
    assert all(gap <= 1.2 * error for gap, error in near)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(("name", "loss"), [("logistic", Logistic()), ("softmax", Softmax(4)), ("poisson", Poisson())])
def test_any_candidate_is_repaired_into_a_true_bound(name, loss, l1_ratio):
    """From the optimum of a model with no intercept, the slopes promise too much until they are balanced."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    y = draw_targets(rng, name, X) * (rng.random(200) < 0.4)
    case = Case(X, y, name, 0.02, l1_ratio)
    best, unbalanced = case.optimum(), case.fit(fit_intercept=False)
    assert case.reached(unbalanced) > 1.02 * best
    problem = Problem(MemoryRows(X, y, None, None, 1), loss, make_penalty(0.02, l1_ratio, np.ones(3)), True)
    oracle = Oracle(problem)
    point = oracle.evaluate(np.column_stack([np.atleast_2d(unbalanced.coef_), np.zeros(loss.outputs)]))
    bounds = [
        lower_bound(oracle, point, lambda block, n=n: (block.every, n * rng.standard_normal((200, loss.outputs))))
        for n in (0, 0.01, 0.1, 1, 100)
    ]
    assert 0 < max(bounds) <= best


@pytest.mark.parametrize("size", [1e-3, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10, 1e-12])
def test_nearly_equal_columns_never_pass_for_equal_ones(size):
    rng = np.random.default_rng(0)
    x, u, noise = rng.standard_normal((3, 100))
    y, X = u + noise / 10, np.column_stack([x, x + size * u])
    plain = np.column_stack([np.ones(100), x, (X[:, 1] - x) / size])
    best = np.linalg.lstsq(plain, y)[1][0] / 200
    result = Case(X, y, "squared", 0.0).fit_quietly().result_
    assert result.objective - best <= result.gap + 1e-12
    assert result.converged if size >= 1e-5 else result.converged or "alpha" in result.message


def test_a_category_with_no_events_has_no_optimum_to_certify():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal(200), np.arange(200) < 10])
    y = rng.poisson(2.0, 200) * (X[:, 1] == 0)
    result = Case(X, y, "poisson", 0.0).fit_quietly().result_
    assert (result.status, result.gap) == ("unproved", np.inf)
    assert "Set alpha" in result.message


@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
def test_one_huge_score_does_not_pass_the_whole_gap_off_as_rounding(optimizer):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    y = draw_targets(rng, "logistic", X, 3)
    offset = np.append([-1e15, 1e15], np.zeros(198))  # each makes its row's class certain
    result = Case(X, y, "logistic", offset=offset).fit_quietly(optimizer=optimizer, max_epochs=1).result_
    assert result.status == "max_epochs"


def test_rounding_at_one_point_does_not_excuse_another():
    X, y = np.arange(4.0)[:, None], np.array([1.0, 3.0, 2.0, 5.0])
    problem = Problem(MemoryRows(X, y, None, None, 1), Squared(), make_penalty(0.1, 0, np.ones(1)), True)
    oracle = Oracle(problem)
    monitor = Monitor(oracle, None)
    assert not monitor.at_rounding_level(oracle.evaluate(np.array([[1e10, 0.0]])))
    assert not monitor.converged(oracle.evaluate(np.zeros((1, 2))))


@pytest.mark.parametrize("seed", range(3))
def test_confident_rows_do_not_hide_a_finite_softmax_optimum(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((2000, 5))
    y = (8 * X @ rng.standard_normal((5, 4)) + rng.gumbel(size=(2000, 4))).argmax(axis=1)
    case = Case(X, y, "softmax", 0.0)
    assert_true(case, [case.fit(), case.fit_quietly(max_epochs=7)])


def test_a_category_that_lacks_a_class_has_no_optimum_to_certify():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal(300), np.arange(300) < 30])
    y = np.where(X[:, 1] == 1, rng.integers(2, size=300), rng.integers(3, size=300))
    for labels in (y, 2 - y):
        assert Case(X, labels, "softmax", 0.0).fit_quietly().result_.status == "unproved"
