import numpy as np
import pytest
from functions import Logistic, Quadratic, play
from numpy.testing import assert_allclose

import talweg
from talweg import constraints, optim, theory

SETS = [constraints.Box(-1, 1), constraints.L2Ball(1), constraints.L1Ball(1), constraints.Simplex()]


def test_sgd_on_exact_gradients_is_gradient_descent():
    f = Logistic()
    given = {"smoothness": f.smoothness}
    assert_allclose(f.run("sgd", 20, **given).path, f.run("gradient-descent", 20, **given).path)


def constant_rate_errors(rate, steps):
    """E‖w − w*‖² on 3‖w‖²/2 + noise of variance 4, where m = M = 3 and B = 2: 20,000 runs side by side."""
    random = np.random.default_rng(0)
    result = talweg.minimize(
        lambda w: 0.0,
        np.full(20_000, 5.0),
        jac=lambda w: 3 * w + 2 * random.normal(size=w.shape),
        optimizer=optim.SGD(rate),
        noisy=True,
        max_iter=steps,
        keep_path=True,
    )
    return (result.path**2).mean(axis=1)


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.6])
def test_a_constant_rate_falls_linearly_to_its_noise_floor(rate):
    errors = constant_rate_errors(rate, 80)
    bound = theory.sgd_bound(np.arange(81), rate, strong_convexity=3, growth=3, noise=2, distance=5)
    assert (errors <= 1.04 * bound).all()
    assert (errors >= 0.85 * bound).all()  # here the theorem is nearly an equality


def test_the_noise_floor_bound_tells_m_from_capital_m():
    # With eigenvalues 1 and 4, the misprinted factor 1 − 2mη + η²m² would be 0.81 and not 0.96.
    assert theory.sgd_bound(1, 0.1, strong_convexity=1, growth=4, noise=0, distance=1) == pytest.approx(0.96)
    f = Quadratic([1.0, 4.0])
    errors = f.errors(f.run(optim.SGD(0.12), 30)) ** 2  # above the misprinted limit m²/M², below 2m/M²
    assert (errors <= theory.sgd_bound(np.arange(31), 0.12, 1, 4, 0, f.distance) * (1 + 1e-12)).all()
    with pytest.raises(talweg.InputError, match=r"2m/M² = 0\.125"):
        theory.sgd_bound(1, 0.13, 1, 4, 0, 1)


@pytest.mark.parametrize("average", [True, optim.Average(skip=3), optim.Average(weighted=True, skip=7)])
def test_averaging_is_the_weighted_mean_of_the_points_stepped_from(average):
    gradients = np.random.default_rng(0).normal(size=(30, 3))
    plain = play(optim.Adam(0.1), gradients, np.ones(3))
    power, skip = (0, 0) if average is True else (int(average.weighted), average.skip)
    expected = np.average(plain[skip:-1], axis=0, weights=np.arange(1, 31 - skip) ** power)
    assert_allclose(play(optim.Adam(0.1, average=average), gradients, np.ones(3))[-1], expected)


@pytest.mark.parametrize("domain", SETS, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("steps", [10, 400])
def test_projected_subgradient_meets_its_bound(domain, steps):
    # ‖w − c‖₁ + ‖w − c‖∞ has a kink at every turn, and G = √3 + 1 in three dimensions.
    c, start, lipschitz = np.array([0.5, 0.3, 0.2]), np.array([0.0, 0.0, 1.0]), np.sqrt(3) + 1
    distance = np.linalg.norm(start - c)

    def slope(w):
        return np.sign(w - c) * (1 + np.eye(3)[np.argmax(abs(w - c))])

    method = optim.Subgradient(lipschitz=lipschitz, distance=distance)
    result = talweg.minimize(
        lambda w: abs(w - c).sum() + abs(w - c).max(),
        start,
        jac=slope,
        optimizer=method,
        domain=domain,
        max_iter=steps,
    )
    assert result.fun <= theory.subgradient_bound(steps, lipschitz, distance)
    points = [start]
    for _ in range(steps - 1):
        points.append(domain.project(points[-1] - distance / (lipschitz * np.sqrt(steps)) * slope(points[-1])))
    assert_allclose(result.x, np.mean(points, axis=0))


def test_subgradient_takes_d_from_the_domain():
    result = talweg.minimize(
        lambda w: 3 * w[0], [1], jac=lambda w: [3], optimizer="subgradient", bounds=[(-1, 1)], max_iter=4
    )
    assert result.x == pytest.approx((1 + 0 - 1 - 1) / 4)


def test_strongly_convex_subgradient_meets_its_bound_at_every_step():
    c = np.array([0.3, -0.4, 0.1])

    def slope(w):
        return np.sign(w - c) + 2 * (w - c)

    result = talweg.minimize(
        lambda w: abs(w - c).sum() + (w - c) @ (w - c),
        np.ones(3),
        jac=slope,
        optimizer="subgradient",
        bounds=[(-1, 1)] * 3,
        strong_convexity=2,
        max_iter=500,
        keep_path=True,
    )
    lipschitz = np.linalg.norm(1 + 2 * (1 + abs(c)))
    assert (result.fun_path[1:] <= theory.subgradient_strongly_convex_bound(np.arange(1, 501), lipschitz, 2)).all()
    points = [np.ones(3)]
    for k in range(1, 500):
        points.append(np.clip(points[-1] - 2 / (2 * (k + 1)) * slope(points[-1]), -1, 1))
    assert_allclose(result.x, np.average(points, axis=0, weights=np.arange(1, 501)))


def test_online_gradient_descent_meets_its_regret_bound():
    gradients = np.sign(np.sin(np.arange(1.0, 401) ** 1.5))[:, None] * [0.6, 0.8]
    rate = talweg.schedules.Power(2.0, 0.5)
    path = play(optim.SGD(rate), gradients, np.zeros(2), domain=constraints.L2Ball(1))
    regret = np.vdot(gradients, path[:-1]) + np.linalg.norm(gradients.sum(axis=0))
    assert 0 < regret <= theory.online_gradient_regret_bound(400, lipschitz=1, diameter=2)
