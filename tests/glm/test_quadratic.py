"""The parts of a Newton step, each against plain linear algebra or the conic solver."""

import cvxpy as cp
import numpy as np
import pytest
from reference import csr, draw_targets
from scipy.special import softmax

from talweg.blocks.memory import MemoryRows
from talweg.glm.oracle import Oracle
from talweg.glm.problem import Problem
from talweg.glm.quadratic.cholesky import PartialCholesky
from talweg.glm.quadratic.conjugate_gradients import conjugate_gradients
from talweg.glm.quadratic.cost_model import CostModel
from talweg.glm.quadratic.explicit import solve_explicit
from talweg.glm.quadratic.model import QuadraticModel
from talweg.glm.quadratic.sampled_hessian import SampledHessian
from talweg.glm.quadratic.working_set import working_set
from talweg.maths.losses.registry import make_loss
from talweg.maths.penalties.options import make_penalty

OPTIONS = [{}, {"bounds": (-0.1, 0.3)}, {"groups": np.arange(30) // 4}, {"groups": np.arange(30) % 7, "bounds": (0, 1)}]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def oracle_of(X, y, loss, alpha=0.01, l1_ratio=0.0, **options):
    penalty = make_penalty(alpha, l1_ratio, np.ones(X.shape[1]), **options)
    return Oracle(Problem(MemoryRows(X, y, None, None, 1), loss, penalty, True))


def never(*arguments):
    return False


def test_conjugate_gradients_take_a_product_for_each_distinct_eigenvalue(rng):
    Q, gradient = np.linalg.qr(rng.standard_normal((20, 20)))[0], rng.standard_normal(20)
    matrix = Q * np.repeat([1.0, 3, 10, 40], 5) @ Q.T
    for products, solved in (3, False), (4, True):
        x, residual, used = conjugate_gradients(matrix.dot, np.copy, gradient, never, products)
        np.testing.assert_allclose(residual, gradient + matrix @ x, atol=1e-12)
        assert (used, np.allclose(x, np.linalg.solve(matrix, -gradient))) == (products, solved)


def test_conjugate_gradients_report_their_decrease_and_stop_at_no_curvature(rng):
    diagonal, gradient, seen = np.arange(1.0, 6), rng.standard_normal(5), []
    conjugate_gradients(diagonal.__mul__, diagonal.__rtruediv__, gradient, lambda *now: not seen.append(now), 9)
    assert [now[2] for now in seen] == [pytest.approx(gradient @ (gradient / diagonal) / 2)]
    assert not conjugate_gradients(np.zeros_like, np.copy, gradient, never, 9)[0].any()


@pytest.mark.parametrize("pivots", [[1, 4, 7], range(8)])
def test_a_partial_factorisation_agrees_in_the_pivots_and_on_the_diagonal(rng, pivots):
    root, pivots = rng.standard_normal((8, 20)) * np.geomspace(1e-3, 1e3, 8)[:, None], np.array(pivots)
    matrix = root @ root.T
    factor = PartialCholesky(matrix[:, pivots], matrix.diagonal(), pivots, np.zeros(8), np.ones(8, bool))
    implied = np.linalg.inv(factor.solve(np.eye(8)))
    np.testing.assert_allclose(implied[pivots], matrix[pivots], rtol=1e-8)
    np.testing.assert_allclose(implied.diagonal(), matrix.diagonal(), rtol=1e-8)


@pytest.mark.parametrize("rank", [60, 12])
@pytest.mark.parametrize("options", OPTIONS)
def test_a_subproblem_with_its_matrix_is_solved(rng, options, rank):
    root = (rng.standard_normal((rank, 30)) + 5 * rng.standard_normal((rank, 1))) * np.geomspace(0.1, 30, 30)
    target, penalty = 3 * rng.standard_normal(rank), make_penalty(0.8, 1.0, np.ones(30), **options)
    W = penalty.project(np.append(rng.standard_normal(30), 0)[None])
    gradient = np.append(root.T @ (root @ W[0, :-1] - target), 0)[None]
    x, slope = solve_explicit(root.T @ root, np.arange(30), penalty, W, gradient, np.ones(31, bool))
    np.testing.assert_allclose(slope[0, :-1], root.T @ (root @ x[0, :-1] - target), atol=1e-7)

    w, groups = cp.Variable(30), options.get("groups", np.arange(30))
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    objective = cp.sum_squares(root @ w - target) / 2 + 0.8 * sum(np.sqrt(len(j)) * cp.norm(w[j]) for j in members)
    limits = [w >= options["bounds"][0], w <= options["bounds"][1]] if "bounds" in options else []
    best = cp.Problem(cp.Minimize(objective), limits).solve("CLARABEL")
    w.value = W[0, :-1]
    possible = objective.value - best
    w.value = x[0, :-1]
    assert objective.value == pytest.approx(best, abs=1e-8 * possible)


@pytest.mark.parametrize("options", OPTIONS)
def test_products_alone_reach_the_step_that_the_matrix_gives(rng, options):
    X = rng.standard_normal((200, 30)) + rng.standard_normal((200, 1))
    oracle = oracle_of(X, draw_targets(rng, "squared", X, 3), make_loss("squared"), 0.1, 0.9, **options)
    point, costs = oracle.evaluate(oracle.null_model()), CostModel(oracle)
    whole = costs.exact()
    partial = whole._replace(request=whole.request._replace(pivots=np.array([0, 1, 30])))
    step = QuadraticModel(SampledHessian.drawn(oracle, whole), point, 0.0).minimum()
    best = oracle.evaluate(point.W + step.change).objective
    assert step.predicted_decrease == pytest.approx(point.objective - best, rel=1e-9)
    for _ in range(6):  # a step by products explores only a few faces, so the next one finishes its work
        point = oracle.evaluate(point.W)
        step = QuadraticModel(SampledHessian.drawn(oracle, partial), point, 0.0, 1e-9).minimum()
        point = oracle.evaluate(point.W + step.change)
    assert point.objective == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("layout", [np.asarray, csr])
@pytest.mark.parametrize("classes", [2, 4])
def test_the_hessian_is_that_of_the_definition(rng, layout, classes):
    X = rng.standard_normal((90, 5)) * (rng.random((90, 5)) < 0.6) + [0, 0, 50, 0, 0]
    oracle = oracle_of(layout(X), rng.integers(classes, size=90), make_loss("logistic").for_classes(classes))
    W, V = rng.standard_normal((2, *oracle.problem.shape)) / 50
    oracle.evaluate(W)
    hessian, rows = SampledHessian.drawn(oracle, CostModel(oracle).exact()), np.column_stack([X, np.ones(90)])
    p = softmax(np.pad(rows @ W.T, ((0, 0), (0, classes - len(W)))), axis=1)[:, : len(W)]
    centred = rows - hessian.centre
    matrix = sum(np.kron(np.diag(q) - np.outer(q, q), np.outer(x, x)) for q, x in zip(p, centred, strict=True)) / 90
    np.testing.assert_allclose(hessian.matrix(), matrix, atol=1e-12)
    np.testing.assert_allclose(hessian.times(V).ravel(), matrix @ V.ravel(), atol=1e-12)


@pytest.mark.parametrize("by_leverage", [False, True])
def test_a_sampled_hessian_is_unbiased_and_each_sample_is_new(rng, by_leverage):
    X = rng.standard_t(4, (3000, 3))
    oracle = oracle_of(X, draw_targets(rng, "logistic", X), make_loss("logistic"))
    oracle.evaluate(np.array([[1.0, -1, 0, 0.5]]))
    exact = CostModel(oracle).exact()
    whole = SampledHessian.drawn(oracle, exact).diagonal
    plan = exact._replace(rows=300, by_leverage=by_leverage)
    drawn = np.array([SampledHessian.drawn(oracle, plan).diagonal for _ in range(100)])
    assert (drawn.std(axis=0) > 0).all()
    assert (abs(drawn.mean(axis=0) - whole) < 4 * drawn.std(axis=0) / 10 + 0.01 * whole).all()


def test_the_cost_model_buys_more_as_a_fit_goes_on_and_keeps_to_its_memory(rng):
    X = csr(rng.random((3000, 3000)) * (rng.random((3000, 3000)) < 0.01))
    X.data[X.indices == 1234] *= 1e4
    oracle = oracle_of(X, rng.random(3000), make_loss("squared"))
    point, costs, sizes = oracle.evaluate(oracle.null_model()), CostModel(oracle), []
    for work in 0, 100, 100_000:
        oracle.passes += work
        plan = costs.plan(point)
        assert 1234 in plan.request.pivots
        assert costs.forming_cost < 2 * (oracle.passes + 50) * costs.pass_cost
        sizes.append(len(plan.request.pivots))
    assert sizes == sorted(set(sizes))
    assert (sizes[0] < 100, sizes[-1]) == (True, 3001)
    oracle.problem.rows.memory = 2e8
    costs = CostModel(oracle)
    oracle.passes += 1e6
    assert 100 * 3001 * (len(costs.plan(point).request.pivots) - 1) <= 2e8


def test_a_small_problem_gets_its_whole_hessian_at_once(rng):
    oracle = oracle_of(rng.standard_normal((300, 10)), rng.random(300), make_loss("squared"))
    plan = CostModel(oracle).plan(oracle.evaluate(oracle.null_model()))
    assert (plan.rows, len(plan.request.pivots)) == (300, 11)


def test_the_working_set_has_the_free_columns_and_the_worst_groups_whole(rng):
    X, y, groups = rng.standard_normal((50, 900)), rng.standard_normal(50), np.arange(900) // 3
    factors = np.arange(300) != 7
    oracle = oracle_of(X, y, make_loss("squared"), 1e-3, 1.0, groups=groups, penalty_factor=factors)
    chosen = working_set(oracle, oracle.evaluate(oracle.null_model()))
    pull = np.where(factors, np.linalg.norm(((y - y.mean()) @ X).reshape(300, 3), axis=1), np.inf)
    np.testing.assert_array_equal(chosen, np.flatnonzero(np.isin(groups, np.argsort(-pull)[:35])))
