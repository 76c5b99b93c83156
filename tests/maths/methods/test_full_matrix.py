import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from functions import Logistic, Quadratic, play
from numpy.testing import assert_allclose

import talweg
from talweg import constraints, optim, theory

GRADIENTS = np.random.default_rng(0).normal(size=(12, 4)) * [1, 3, 0.5, 2]


def test_newton_solves_a_quadratic_in_one_step():
    f = Quadratic(np.geomspace(1e-3, 1e3, 6))
    result = f.run("newton", 10, hess=f.hessian, tol=1e-8)
    assert (result.success, result.nit, result.nhev) == (True, 1, 1)
    assert_allclose(result.x, f.optimum, atol=1e-8)


def test_newton_solves_a_bounded_quadratic_in_one_step():
    f = Quadratic(np.geomspace(1, 100, 6))
    root = np.linalg.cholesky(f.matrix).T
    expected = scipy.optimize.lsq_linear(root, root @ f.optimum, (-0.3, 0.3), "bvls").x
    result = f.run("newton", 10, hess=f.hessian, tol=1e-8, domain=constraints.Box(-0.3, 0.3))
    assert result.nit == 1
    assert_allclose(result.x, expected, atol=1e-9)


def test_newton_converges_quadratically():
    f = Logistic()
    assert theory.convergence_order(f.errors(f.run("newton", 12, hess=f.hessian))).kind == "quadratic"


def test_the_line_search_saves_newton_where_full_steps_diverge():
    def run(method):
        given = {"jac": lambda w: w / np.hypot(1, w), "hess": lambda w: np.hypot(1, w) ** -3}
        return talweg.minimize(lambda w: np.hypot(1, w), [2.0], optimizer=method, **given)

    assert run(optim.Newton()).success
    assert not run(optim.Newton(rate=1.0)).success


def test_newton_walks_away_from_a_maximum():
    result = talweg.minimize(np.cos, [0.1], jac=lambda w: -np.sin(w), hess=lambda w: -np.cos(w), optimizer="newton")
    assert result.fun == pytest.approx(-1)


def test_full_adagrad_divides_by_the_matrix_square_root():
    path = play(optim.FullAdaGrad(0.3, epsilon=0), GRADIENTS, np.ones(4))
    for k in range(4, 13):
        root = scipy.linalg.sqrtm(GRADIENTS[:k].T @ GRADIENTS[:k])
        assert_allclose(path[k - 1] - path[k], 0.3 * np.linalg.solve(root, GRADIENTS[k - 1]), atol=1e-10)


@pytest.mark.parametrize("domain", [None, constraints.L2Ball(0.4)])
@pytest.mark.parametrize(("method", "commutes"), [(optim.FullAdaGrad(0.3), True), (optim.AdaGrad(0.3), False)])
def test_only_full_adagrad_commutes_with_rotations(method, commutes, domain):
    turn = Quadratic(np.ones(4)).modes
    plain, turned = (play(method, each[:8], np.zeros(4), domain=domain) for each in (GRADIENTS, GRADIENTS @ turn))
    assert np.allclose(plain @ turn, turned, rtol=0, atol=1e-7) == commutes


def test_full_adagrad_projects_in_the_mahalanobis_norm():
    path = play(optim.FullAdaGrad(1.0, epsilon=0), GRADIENTS, np.zeros(4), domain=constraints.Box(-0.2, 0.2))
    root = scipy.linalg.sqrtm(GRADIENTS.T @ GRADIENTS)
    free, factor = path[-2] - np.linalg.solve(root, GRADIENTS[-1]), np.linalg.cholesky(root).T
    expected = scipy.optimize.lsq_linear(factor, factor @ free, (-0.2, 0.2), "bvls").x
    assert abs(expected - free.clip(-0.2, 0.2)).max() > 0.01
    assert_allclose(path[-1], expected, atol=1e-9)


def test_full_adagrad_states_its_limit():
    with pytest.raises(talweg.InputError, match=r"full-adagrad .* at most 1,000 parameters, not 1,001"):
        play(optim.FullAdaGrad(0.1), np.ones((1, 1001)), np.zeros(1001))


def test_natural_gradient_without_momentum_is_newton():
    f = Logistic()
    natural = f.run(optim.NaturalGradient(momentum=0, damping=0), 4, hess=f.hessian)
    w = f.start
    for reached in natural.path[1:]:
        w = w - np.linalg.solve(f.hessian(w), f.gradient(w))
        assert_allclose(reached, w, atol=1e-12)


def test_natural_gradient_corrects_both_running_means():
    f = Logistic()
    path = f.run(optim.NaturalGradient(0.2, momentum=0.8, memory=0.5, damping=0.03), 6, hess=f.hessian).path
    for k in range(1, 7):
        age = np.arange(k)[::-1]
        mean = np.average([f.gradient(w) for w in path[:k]], axis=0, weights=0.8**age)
        fisher = np.average([f.hessian(w) for w in path[:k]], axis=0, weights=0.5**age)
        assert_allclose(path[k - 1] - path[k], 0.2 * np.linalg.solve(fisher + 0.03 * np.eye(5), mean))
